"""Every variant of our own shaders, and the SPIR-V that ships for each."""

import json
from hashlib import sha256
from pathlib import Path

from tensor_conformance.shaders._shader import Shader, compile_glsl, glsl_files

FOLDER = Path(__file__).resolve().parent
MANIFEST = FOLDER / "spirv" / "manifest.json"

BUFFER_WIDTHS = (1, 2, 4, 8, 16)
TEXTURE_WIDTHS = (1, 2, 4)

SHIPPED: dict[Shader, Path] = {}


def _variant(name: str, **defines: int) -> Shader:
    shader = Shader(FOLDER / f"{name}.comp", defines=defines)
    suffix = "".join(f".{key.lower()}{value}" for key, value in defines.items())
    SHIPPED[shader] = MANIFEST.with_name(f"{name}{suffix}.spv")
    return shader


def _by_width(name: str, widths: tuple[int, ...], **defines: int) -> dict[int, Shader]:
    return {width: _variant(name, WIDTH=width, **defines) for width in widths}


# These serve no op. They try the driver, when someone's kernel changes a float.
PROBE_LOAD = _variant("probe")
PROBE_LOAD_AND_STORE = _by_width("probe", (2, 4))

# By whether the source and the target are textures, then by element width in bytes.
GATHER = {
    (False, False): _by_width("gather_to_buffer", BUFFER_WIDTHS),
    (True, False): _by_width("gather_to_buffer", TEXTURE_WIDTHS, SOURCE_TEXTURE=1),
    (False, True): _by_width("gather_to_texture", TEXTURE_WIDTHS),
    (True, True): _by_width("gather_to_texture", TEXTURE_WIDTHS, SOURCE_TEXTURE=1),
}
GATHER_BLOCKS = _by_width("gather_to_buffer", BUFFER_WIDTHS, BLOCKS=1)
GATHER_NIBBLES = _variant("gather_to_buffer", WIDTH=4, BLOCKS=1, NIBBLES=1)  # they are reached through 4-byte words
CLEAR = _variant("clear")
OFFSET_COPY = _by_width("offset_copy", TEXTURE_WIDTHS)
INDEXED = _by_width("indexed", BUFFER_WIDTHS)
INDEXED_NIBBLES = _variant("indexed", WIDTH=4, NIBBLES=1)
CONVERT = _by_width("convert", (2, 4, 8))  # by the target's width

COPY = _variant("copy")
ROWS = _by_width("rows", BUFFER_WIDTHS)
SHIFTED_ROWS = _variant("shifted_rows")
# By the side of a cell, then by element width.
TILES = {1: _by_width("tiles", BUFFER_WIDTHS, SIDE=1), 4: _by_width("tiles", (1, 2), SIDE=4)}
RAGGED_TILES = _by_width("ragged_tiles", (1, 2, 4))
TEXEL_COPY = _by_width("texel_copy", TEXTURE_WIDTHS)


def fingerprints() -> dict[str, str]:
    """For each SPIR-V file, a hash of it with its sources. Unlike compiling again, this needs no particular glslc."""
    return {
        spirv.name: sha256(b"\0".join(file.read_bytes() for file in [spirv, *glsl_files(shader)])).hexdigest()
        for shader, spirv in SHIPPED.items()
    }


def build() -> None:
    compiled = {spirv: compile_glsl(shader) for shader, spirv in SHIPPED.items()}
    MANIFEST.parent.mkdir(exist_ok=True)
    for leftover in set(MANIFEST.parent.glob("*.spv")) - set(compiled):
        leftover.unlink()
    for spirv, code in compiled.items():
        spirv.write_bytes(code)
    MANIFEST.write_text(json.dumps(fingerprints(), indent=1) + "\n")
