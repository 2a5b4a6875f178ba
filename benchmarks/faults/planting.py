"""Temporary copies of the package, with or without a fault. The installed package is never changed."""

import compileall
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.faults.catalog import BrokenFault, Fault
from tensor_conformance.shaders._catalog import SHIPPED
from tensor_conformance.shaders._shader import Shader, ShaderError, compile_glsl, glsl_files

PACKAGE = "tensor_conformance"
# In an editable install these lie beside the package's folder, not in it.
_SUBPACKAGES = ("backends", "shaders", "strategies")


@contextmanager
def clean_copy() -> Iterator[Path]:
    """A folder to put on `sys.path`."""
    with TemporaryDirectory() as root:
        for module in (PACKAGE, *(f"{PACKAGE}.{name}" for name in _SUBPACKAGES)):
            shutil.copytree(import_module(module).__path__[0], Path(root, *module.split(".")), dirs_exist_ok=True)
        compileall.compile_dir(root, quiet=1)
        yield Path(root)


@contextmanager
def planted(fault: Fault, clean: Path) -> Iterator[Path]:
    """A copy of `clean` with the fault in it."""
    with TemporaryDirectory() as root:
        package = Path(shutil.copytree(clean / PACKAGE, Path(root, PACKAGE))).resolve()
        texts = patched_texts(fault, package)
        for file, text in texts.items():
            file.write_text(text)
            if file.suffix == ".py" and not compileall.compile_file(file, quiet=1, force=True):
                raise BrokenFault(f"{file.name} does not compile")
        _build_shaders(package / "shaders", set(texts))
        yield Path(root)


def patched_texts(fault: Fault, package: Path) -> dict[Path, str]:
    texts: dict[Path, str] = {}
    for patch in fault.patches:
        file = package / patch.file
        texts[file] = patch.applied_to(texts.get(file) or file.read_text())
    return texts


def _build_shaders(folder: Path, changed: set[Path]) -> None:
    for shipped, spirv in SHIPPED.items():
        shader = Shader(folder / shipped.path.name, defines=dict(shipped.defines))
        if changed.intersection(glsl_files(shader)):
            try:
                (folder / spirv.parent.name / spirv.name).write_bytes(compile_glsl(shader))
            except ShaderError as error:
                raise BrokenFault(str(error)) from None
