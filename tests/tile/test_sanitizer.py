"""Each sanitizer error, planted in a built-in kernel by editing its source."""

import inspect
import re

import pytest

from tensor_conformance import Case, TensorSpec, ops
from tensor_conformance.backends.tile import TileBackend
from tensor_conformance.backends.tile._kernels import (
    box_copy,
    compute,
    move,
    padding,
    row_invariant,
    staging,
    tile_invariant,
    tile_row_invariant,
    tiled_generic,
)
from tensor_conformance.layouts import RowMajor, Shard, Tiled
from tensor_conformance.testing import check


def permute(shape, dims, layout, dtype="int16", pad_value=None):
    return Case(ops.Permute(dims, pad_value), dtype, [TensorSpec(shape, layout)])


A = permute((20, 10, 7), (1, 0, 2), RowMajor())
C = permute((13, 40, 170), (0, 2, 1), Tiled(), "float32")
D = permute((3, 40, 40), (1, 0, 2), Tiled(), pad_value=7)
E = permute((33, 3, 40), (1, 2, 0), Tiled(), "uint8", pad_value=7)
SLICE = Case(ops.Slice((0, 3), (9, 40), (1, 1)), "int16", [TensorSpec((9, 50), Tiled())])
RAGGED = Case(ops.Clone(), "uint32", [TensorSpec((4, 11), RowMajor())], RowMajor("l1", Shard("width", (3, 1))))

CORE = r"core \(\d,\d\)"


@pytest.fixture
def plant(monkeypatch):
    """Replaces text in a function's source, for one test."""

    def plant(function, old, new):
        source = inspect.getsource(function)
        assert source.count(old) == 1
        scope = {}
        exec(inspect.cleandoc("\n" + source.replace(old, new)), function.__globals__, scope)
        monkeypatch.setattr(function, "__code__", scope[function.__name__].__code__)

    return plant


FAULTS = {
    "misaligned read": (
        (staging.Staging._slots, " + remote % self.alignment", ""),
        SLICE,
        rf"error: misaligned: {CORE}, reader kernel gather_patches: read of .* scratch 'inbound'\) from DRAM bank \d+ "
        r"address 0x\w+ in buffer 'input 0' .* equal modulo 32",
    ),
    "misaligned write": (
        (row_invariant.write_rows, "core.write(page, ", "core.write(page + 2, "),
        A,
        rf"misaligned: {CORE}, writer kernel write_rows: write of 14 bytes .* buffer 'output 0' .* modulo 16",
    ),
    "read of a page that is not there": (
        (row_invariant.read_rows, "row, offset), page", "row + 1, offset), page"),
        A,
        r"out_of_bounds: out of range: core \(7,7\), reader kernel read_rows: .* unused page slot of buffer 'input 0'",
    ),
    "read outside the buffer": (
        (row_invariant.read_rows, "row, offset), page", "row + 24, offset), page"),
        A,
        rf"out of range: {CORE}, reader kernel read_rows: .* is outside buffer 'input 0'",
    ),
    "write into a page gap": (
        (row_invariant.write_rows, "offset), size)", "offset), target.page_stride)"),
        A,
        rf"out_of_bounds: out of range: {CORE}, writer kernel write_rows: .* past a 14-byte page of buffer 'output 0'",
    ),
    "write past a ragged shard": (
        (box_copy.scatter_patches, "length * element_bytes", "target.tensor.page_bytes"),
        RAGGED,
        rf"out of range: {CORE}, writer kernel scatter_patches: .* core \(2,0\) L1 .* past a 12-byte page",
    ),
    "write to the input": (
        (tile_invariant.write_tiles, 'args["target"]', 'args["source"]'),
        C,
        rf"input_modified: read only: {CORE}, writer kernel write_tiles: .* buffer 'input 0'",
    ),
    "push before the read barrier": (
        (tile_invariant.read_permuted_tiles, "core.read_barrier()", "pass"),
        C,
        rf"missing barrier: {CORE}, reader kernel read_permuted_tiles: pushes L1 address 0x\w+ .* buffer 'in'\) before",
    ),
    "copy before the read barrier": (
        (staging.Staging.read, "core.read_barrier()\n        core.copy", "core.copy"),
        E,
        rf"missing barrier: {CORE}, reader kernel gather_lines: copies from .* scratch 'staging'\) before the read",
    ),
    "pop before the write barrier": (
        (tiled_generic.scatter_lines, "core.write_barrier()", "pass"),
        E,
        rf"missing barrier: {CORE}, writer kernel scatter_lines: pops .* buffer 'out'\) before the write barrier",
    ),
    "staging slots with no room for the shift": (
        (staging.Staging._slots, "number * self._slot_bytes", "number // 2 * self._slot_bytes"),
        SLICE,
        rf"missing barrier: {CORE}, reader kernel gather_patches: two reads land in .* scratch 'inbound'",
    ),
    "pages too small": (
        (compute.tile_buffer, "TILE * TILE * dtype.itemsize", "TILE * TILE * 2"),
        C,
        rf"out_of_bounds: cb overrun: {CORE}, reader kernel read_permuted_tiles: reads into 4096 bytes .* buffer 'in'",
    ),
    "more pushed than reserved": (
        (row_invariant.read_rows, 'core.push("rows")', 'core.push("rows", 2)'),
        A,
        rf"cb overrun: {CORE}, reader kernel read_rows: pushes 2 pages of circular buffer 'rows' .* has reserved 1",
    ),
    "no push": (
        (compute.transpose_tiles, 'core.push("out")', "pass"),
        C,
        rf"deadlock: {CORE}, writer kernel write_tiles waits for 1 filled pages of circular buffer 'out' .* "
        "but 0 are filled and the compute kernel has ended",
    ),
    "no pop": (
        (row_invariant.write_rows, 'core.pop("rows")', "pass"),
        A,
        rf"deadlock: {CORE}, reader kernel read_rows waits for 1 free pages of circular buffer 'rows'",
    ),
    "more reserved than there is": (
        (row_invariant.read_rows, 'core.reserve("rows")', 'core.reserve("rows", 3)'),
        A,
        rf"deadlock: {CORE}, reader kernel read_rows waits for 3 free .* more than it has; .* write_rows waits for 1",
    ),
    "buffers larger than L1": (
        (compute.tile_buffer, "2 * tiles", "200 * tiles"),
        C,
        rf"out of memory: L1 exhausted on {CORE}: .*read_permuted_tiles.*CircularBuffer\(name='out'.* the end of L1",
    ),
    "padding pass over data": (
        (padding.write_padding_rows, "ROW[shape[-2] % TILE :]", "ROW[shape[-2] % TILE - 1 :]"),
        D,
        rf"race: {CORE}, writer kernel write_tile_rows, writes bytes that {CORE}, .* also writes: DRAM .* 'output 0'",
    ),
    "writes pending at exit": (
        (padding.write_padding_rows, 'core.write_barrier()\n    core.pop("padding")', "pass"),
        D,
        rf"pending at exit: {CORE}, writer kernel write_tile_rows: ends with no write barrier .* buffer 'output 0'",
    ),
    "reads pending at exit": (
        (
            tile_row_invariant.read_tiles,
            "await padding.make_padding_line(core, target, pad)",
            'core.read(source.noc_address(core.args["source"], 0), await core.reserve("padding"), 16)',
        ),
        D,
        rf"pending at exit: {CORE}, reader kernel read_tiles: ends with no read barrier .* buffer 'input 0'",
    ),
    "float32 through the source registers": (
        (compute.compute_kernel, "dtype.itemsize == 4", "False"),
        C,
        "wrong_value",
    ),
    "pad value over data": (
        (padding.pad_tile, "np.maximum(columns - HALF, 0)", "np.maximum(columns - HALF - 1, 0)"),
        D,
        r"out\[0, ?0, ?39\] should be in0\[0, ?0, ?39\] and is the pad value",
    ),
    "pad value not repeated in its word": (
        (padding.pack_pad_value, " * (4 // len(element))", ""),
        D,
        "bad_padding",
    ),
}


@pytest.mark.parametrize(("patch", "case", "message"), FAULTS.values(), ids=FAULTS)
def test_planted_fault_is_reported(plant, patch, case, message):
    check(TileBackend(), case)
    plant(*patch)
    with pytest.raises(AssertionError) as failure:
        check(TileBackend(), case)
    assert re.search(message, str(failure.value)), failure.value


@pytest.mark.parametrize("case", [A, C, SLICE])
def test_second_call_fails_without_the_override_of_runtime_arguments(plant, case):
    check(TileBackend(), case, case)
    # As upstream once did, patch the arguments on an empty set of cores.
    plant(move.Move.override_runtime_arguments, "program.cores", "[]")
    with pytest.raises(AssertionError, match=r"out_of_bounds: .* buffer 'output 0 of an earlier call'"):
        check(TileBackend(), case, case)


def test_a_forgotten_pop_is_told_of_while_each_core_has_one_page(plant):
    plant(tile_row_invariant.write_tile_rows, "core.pop(buffer)", "pass")
    with pytest.warns(RuntimeWarning, match="pushes 1 pages of circular buffer 'in' .* writer kernel pops 0"):
        check(TileBackend(), D)


def test_backend_goes_on_after_an_error(plant, monkeypatch):
    backend = TileBackend()
    plant(row_invariant.write_rows, 'core.pop("rows")', "pass")
    with pytest.raises(AssertionError, match="deadlock"):
        check(backend, A)
    monkeypatch.undo()
    check(backend, A)
