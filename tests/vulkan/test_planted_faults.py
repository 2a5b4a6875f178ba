"""Faults patched into the real shaders are caught, each under its own kind."""

import pytest

from tensor_conformance import Case, TensorSpec, ops
from tensor_conformance.layouts import Tagged, Texture
from tensor_conformance.shaders._catalog import FOLDER
from tensor_conformance.testing import check

LANE_COPY = Case(ops.CopyOffset([6], [3], [1], [9]), "float32", [TensorSpec([9], Texture("width"))])
TEXTURE_CLONE = Case(ops.Clone(), "float32", [TensorSpec([3, 8], Texture("width"))])
FLIP = Case(ops.Flip([1]), "float32", [TensorSpec([3, 5])])
TRANSPOSE = Case(ops.Permute([1, 0]), "float32", [TensorSpec([41, 11])])
WIDE_TRANSPOSE = Case(ops.Permute([1, 0]), "float64", [TensorSpec([9, 11])])  # which `ragged_tiles` leaves alone
TO_ZERO_PADDED = Case(ops.Clone(), "int8", [TensorSpec([7])], Tagged("A3a", padding="zero"))
NIBBLE_FLIP = Case(ops.Flip([1]), "int4", [TensorSpec([3, 5])])
PAST_THE_END = "guard 1 past the end of out"

FAULTS = {
    "lane shift lost": ("simple", "offset_copy.comp", "along + source_lane", "along", LANE_COPY, "^wrong_value"),
    "tuned lane shift": ("tuned", "texel_copy.comp", "lane_shift >= 2", "lane_shift > 2", LANE_COPY, "^wrong_value"),
    "lanes not kept": ("tuned", "texel_copy.comp", "!all(in_run)", "false", LANE_COPY, "^wrong_value"),
    "write past a buffer": (
        *("simple", "store.glsl", "target_data[slot]", "target_data[slot + 1]"),
        *(FLIP, f"(?s)^out_of_bounds.*{PAST_THE_END}"),
    ),
    "write before a buffer": ("tuned", "rows.comp", "[turn].y]", "[turn].y - 1]", FLIP, "^out_of_bounds"),
    "write outside a texture": (
        *("simple", "offset_copy.comp", "rest > 0", "false) return; texel.w += min(rest, 1); if (false"),
        *(TEXTURE_CLONE, r"^out_of_bounds: texel \(0,0,1\) of out was written, outside its extents \(2, 3, 1\)"),
    ),
    "tuned write outside a texture": (
        *("tuned", "texel_copy.comp", "< texels.y", "<= texels.y"),
        *(TEXTURE_CLONE, r"^out_of_bounds: texel \(0,3,0\) of out"),
    ),
    "last padding not cleared": ("tuned", "clear.comp", "last_bits != 0", "false", TO_ZERO_PADDED, "padding"),
    "guard cleared": ("tuned", "clear.comp", "&= ~0u << last_bits", "= 0", TO_ZERO_PADDED, "^out_of_bounds"),
    "nibble not cleared": ("tuned", "store.glsl", "~(NIBBLE_MASK <<", "~(0u <<", NIBBLE_FLIP, "X wrong"),
    "fault in an include": ("tuned", "walk.glsl", "count - 1", "count - 2", FLIP, "^unwritten"),
    "tile overhang ignored": (
        *("tuned", "tiles.comp", " - overhang.x * first_cut_strides", ""),
        *(WIDE_TRANSPOSE, "^out_of_bounds"),
    ),
    "runs not cut at the line's end": (
        *("tuned", "ragged_tiles.comp", "? extents.x - place.z :", "? extents.x :"),
        *(TRANSPOSE, "^out_of_bounds"),
    ),
}


@pytest.mark.parametrize(("variant", "file", "old", "new", "case", "report"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_caught(backends, variant, file, old, new, case, report):
    backend, text = backends[variant], (FOLDER / file).read_text()
    assert old in text
    backend._library.substitute({FOLDER / file: text.replace(old, new)})
    try:
        with pytest.raises(AssertionError, match=report):
            check(backend, case)
    finally:
        backend._library.substitute({})
    check(backend, case)


def test_a_substitute_reloads_only_the_shaders_that_include_it(backends):
    backend = backends["tuned"]
    check(backend, FLIP, TEXTURE_CLONE)
    library, walk = backend._library, FOLDER / "walk.glsl"
    before = {shader: library.load(shader) for shader in library.files()}
    library.substitute({walk: "anything"})
    library.substitute({})
    for shader, files in library.files().items():
        assert (library.load(shader) is before[shader]) == (walk not in files)
