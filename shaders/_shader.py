"""A compute shader on disk, and its way to SPIR-V."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tensor_conformance._basics.errors import SetupError

StrPath = str | os.PathLike[str]

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)


class ShaderError(SetupError):
    """A shader that cannot be read, compiled or bound as it was given."""


@dataclass(frozen=True, init=False)
class Shader:
    """A compute shader: SPIR-V if the file's name ends in `.spv`, else GLSL, which `glslc` compiles on first use."""

    path: Path
    defines: tuple[tuple[str, str], ...]
    include_dirs: tuple[Path, ...]

    def __init__(
        self, path: StrPath, *, defines: Mapping[str, object] | None = None, include_dirs: Iterable[StrPath] = ()
    ) -> None:
        vars(self).update(
            path=Path(path).resolve(),
            defines=tuple(sorted((name, str(value)) for name, value in (defines or {}).items())),
            include_dirs=tuple(Path(folder).resolve() for folder in include_dirs),
        )
        if not self.path.is_file():
            raise ShaderError(f"there is no shader at {self.path}")


def glsl_files(shader: Shader) -> list[Path]:
    """The shader's own file and everything that it includes; none for SPIR-V."""
    files = [] if shader.path.suffix == ".spv" else [shader.path]
    for file in files:
        for name in _INCLUDE.findall(file.read_bytes()):
            candidates = [(folder / os.fsdecode(name)).resolve() for folder in (file.parent, *shader.include_dirs)]
            found = next(filter(Path.is_file, candidates), None)
            if found and found not in files:
                files.append(found)
    return files


def compile_glsl(shader: Shader, substitutes: Mapping[Path, str] | None = None) -> bytes:
    """SPIR-V for Vulkan 1.1. `substitutes` gives other text for some of the files, which stay as they are on disk.

    With any mapping, even an empty one, the compiler sees only copies of `glsl_files`.
    """
    if substitutes is None:
        return _glslc(shader.path, shader.include_dirs, shader.defines)
    with TemporaryDirectory() as root:

        def mirrored(path: Path) -> Path:
            return Path(root, *path.parts[1:])

        for file in glsl_files(shader):
            mirrored(file).parent.mkdir(parents=True, exist_ok=True)
            mirrored(file).write_bytes(substitutes[file].encode() if file in substitutes else file.read_bytes())
        return _glslc(mirrored(shader.path), map(mirrored, shader.include_dirs), shader.defines)


def _glslc(path: Path, include_dirs: Iterable[Path], defines: Iterable[tuple[str, str]]) -> bytes:
    glslc = shutil.which("glslc")
    if glslc is None:
        raise ShaderError(f"compiling {path.name} needs glslc (Debian: apt install glslc); a .spv file needs none")
    options = [*(f"-I{folder}" for folder in include_dirs), *(f"-D{name}={value}" for name, value in defines)]
    command = [glslc, "--target-env=vulkan1.1", "-fshader-stage=compute", *options, "-o", "-", str(path)]
    result = subprocess.run(command, capture_output=True, check=False)
    if result.returncode:
        raise ShaderError(f"{path.name} does not compile:\n{result.stderr.decode(errors='replace').strip()}")
    return result.stdout
