"""What real kernels do and the hardware allows, each beside the nearest thing that it does not; and common slips."""

import numpy as np
import pytest

from tensor_conformance.backends.tile import (
    CircularBuffer,
    Device,
    Kernel,
    Program,
    SanitizerError,
    Scratch,
    estimate,
)
from tensor_conformance.layouts import RowMajor

pytestmark = pytest.mark.filterwarnings("error:unpopped pages")

ROWS = 36  # three in each DRAM bank


class Bench:
    """A tensor whose row n is filled with n, and one of zeros."""

    def __init__(self, width=64, seed=0):
        self.device = Device(seed=seed)
        self.source, self.target = (self.device.allocate(name, (ROWS, width), "uint8", RowMajor()) for name in "st")
        self.source.write(np.arange(ROWS, dtype=np.uint8).repeat(width))
        self.target.write(np.zeros(ROWS * width, np.uint8))

    def row(self, page):
        return self.source.placement.noc_address(self.source.address, page)

    def out(self, page):
        return self.target.placement.noc_address(self.target.address, page)

    def run(self, reader, writer=None, *, pages=2, cores=(9,), lockstep=None):
        buffers = [CircularBuffer("ring", pages, 64), Scratch("work", 512)]
        kernels = {"reader": Kernel(reader), "writer": writer and Kernel(writer)}
        program = Program("test", cores, buffers, **kernels, lockstep=lockstep)
        program.set_args(cores, number=range(len(cores)))
        self.device.run(program)
        return self.target.read().reshape(ROWS, -1)


@pytest.mark.parametrize("pages", [1, 2])
def test_a_pushed_page_is_scratch(pages):
    bench = Bench()

    async def reader(core):
        page = await core.reserve("ring")
        core.push("ring")
        core.read(bench.row(7), page, 64)
        core.read_barrier()
        core.write(page, bench.out(0), 64)
        core.write_barrier()

    assert set(bench.run(reader, pages=pages)[0]) == {7}


def test_scratch_that_is_pushed_and_never_needed_is_no_lost_page():
    async def reader(core):
        await core.reserve("ring")
        core.push("ring")

    assert not Bench().run(reader).any()


def test_only_the_pushed_pages_are_scratch():
    async def reader(core):
        page = await core.reserve("ring")
        core.push("ring")
        core.fill(page, 0, 68)

    with pytest.raises(SanitizerError, match=r"cb overrun: .* fills 68 bytes"):
        Bench().run(reader)


def test_a_pushed_page_is_not_scratch_where_another_kernel_takes_it():
    async def reader(core):
        page = await core.reserve("ring")
        core.push("ring")
        core.fill(page, 0, 4)

    async def writer(core):
        await core.wait("ring")
        core.pop("ring")

    blamed = set()
    for seed in range(12):
        with pytest.raises(SanitizerError, match="cb overrun") as error:
            Bench(seed=seed).run(reader, writer)
        blamed.add("after pushing it" in error.value.message)
    assert blamed == {False, True}  # whichever of the two kernels comes first


@pytest.mark.parametrize("lockstep", [None, []])
@pytest.mark.parametrize("by_read", [True, False])
def test_a_core_copies_through_its_own_noc_address(by_read, lockstep):
    bench = Bench()

    async def reader(core):
        work, page = core.scratch("work"), await core.reserve("ring")
        core.read(bench.row(5 + core.args["number"]), work, 64)
        core.read_barrier()
        if by_read:
            core.read(core.noc_address(work + 16), page, 48)
            core.read_barrier()
        else:
            core.write(work + 16, core.noc_address(page), 48)
            core.write_barrier()
        core.write(page, bench.out(core.args["number"]), 48)
        core.write_barrier()

    result = bench.run(reader, cores=(9, 20), lockstep=lockstep)
    assert result[:2].tolist() == [[n] * 48 + [0] * 16 for n in (5, 6)]


def then(*_):
    """Lets a lambda make several calls."""


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda core, at, own: core.read(own, at + 72, 16), "in its own L1: the addresses must be equal modulo 16"),
        (lambda core, at, own: core.read(own, at + 16, 32), "a source and a target that overlap"),
        (
            lambda core, at, own: core.write(at, own + 496, 32),
            "writes into 32 bytes .* outside the memory that it owns",
        ),
        (lambda core, at, own: core.read(own + (1 << 32), at + 64, 16), "in another core's circular buffers"),
        (lambda core, at, own: core.read(at, at + 64, 16), r"scratch 'work'\) is meant, give core.noc_address"),
        (lambda core, at, own: core.read(own, at + 64, 16), "pending at exit: .* and its own L1"),
        (
            lambda core, at, own: then(core.read(own, at + 64, 16), core.fill(at, 0, 4)),
            "before the read barrier of a read from it",
        ),
        (
            lambda core, at, own: then(core.write(at, own + 64, 16), core.writes_flushed(), core.load(at + 64, 4)),
            "before the write barrier of a write into it",
        ),
        (lambda core, at, own: core.read(own, at + 64, 16, noc=2), "noc must be 0 or 1"),
    ],
)
def test_a_copy_within_l1_keeps_the_rules_of_the_noc(action, message):
    async def reader(core):
        action(core, core.scratch("work"), core.noc_address(core.scratch("work")))

    with pytest.raises(SanitizerError, match=message):
        Bench().run(reader)


@pytest.mark.parametrize(("width", "size"), [(64, 192), (40, 168)], ids=["dense", "with gaps"])
def test_one_transfer_takes_pages_that_are_neighbours_in_a_bank(width, size):
    bench = Bench(width)

    async def reader(core):
        core.read(bench.row(1), core.scratch("work"), 192)
        core.read_barrier()
        core.write(core.scratch("work"), bench.out(2), size)
        core.write_barrier()

    expected = np.zeros((ROWS, width))
    expected[2::12] = [[1], [13], [25]]
    assert (bench.run(reader) == expected).all()


@pytest.mark.parametrize(
    ("page", "size", "message"), [(13, 168, "runs past this bank's pages"), (1, 128, "runs past a 40-byte page")]
)
def test_such_a_transfer_must_end_in_a_page(page, size, message):
    bench = Bench(40)

    async def reader(core):
        core.write(core.scratch("work"), bench.out(page), size)

    with pytest.raises(SanitizerError, match=message):
        bench.run(reader)


def test_a_write_must_not_start_in_a_gap():
    bench = Bench(40)

    async def reader(core):
        core.write(core.scratch("work"), bench.out(1) + 48, 32)

    with pytest.raises(SanitizerError, match="starts past a 40-byte page"):
        bench.run(reader)


def hand_over(pushes, waits, pops):
    """The reader pushes pages that hold 1, 2 and so on. Returns what the writer sees at each of its waits."""
    bench = Bench()

    async def reader(core):
        for n in range(pushes):
            core.fill(await core.reserve("ring"), 0x01010101 * (n + 1), 64)
            core.push("ring")

    async def writer(core):
        for n, pages in enumerate(waits):
            core.write(await core.wait("ring", pages), bench.out(n), 64)
            core.write_barrier()
            core.pop("ring", int(n < pops))

    return bench.run(reader, writer)[: len(waits), 0].tolist()


@pytest.mark.parametrize(("pushes", "pops"), [(2, 0), (3, 1)])
def test_a_forgotten_pop_that_repeats_a_page_is_an_error(pushes, pops):
    words = rf"unpopped pages: core \(1,1\): .* pushes {pushes} pages of .* 'ring' .* the writer kernel pops {pops}"
    with pytest.raises(SanitizerError, match=words):
        hand_over(pushes, [1] * pushes, pops)


@pytest.mark.parametrize(
    ("pushes", "waits", "pops", "seen"),
    [
        pytest.param(1, [1], 0, [1], id="one page a core"),
        pytest.param(3, [1, 1, 1], 2, [1, 2, 3], id="the last page"),
        pytest.param(3, [1, 1], 2, [1, 2], id="a page fetched ahead"),
        pytest.param(1, [1, 1, 1], 0, [1, 1, 1], id="a constant in a larger ring"),
        pytest.param(2, [1, 1, 1], 0, [1, 1, 1], id="a constant beside an unused one"),
        pytest.param(1, [], 0, [], id="no consumer"),
    ],
)
def test_harmless_leftovers_run_with_a_warning(pushes, waits, pops, seen):
    with pytest.warns(RuntimeWarning, match=f"unpopped pages: the reader kernel pushes {pushes} pages"):
        assert hand_over(pushes, waits, pops) == seen


def test_a_constant_that_fills_its_ring_needs_no_pop():
    assert hand_over(2, [2, 2], 0) == [1, 1]


async def uses_the_result(core):
    core.fill(core.reserve("ring") + 4, 0, 4)


async def goes_on_to_push(core):
    core.reserve("ring")
    core.push("ring")


async def goes_on_to_wait(core):
    core.reserve("ring")
    await core.wait("ring")


@pytest.mark.parametrize("attempt", [lambda program: Device().run(program), estimate], ids=["run", "estimate"])
class TestSlips:
    @pytest.mark.parametrize("kernel", [uses_the_result, goes_on_to_push, goes_on_to_wait])
    def test_a_forgotten_await_is_named(self, attempt, kernel):
        words = rf"core \(0,2\), reader kernel {kernel.__name__}: calls core.reserve\('ring'\) without `await`"
        with pytest.raises(SanitizerError, match=words):
            attempt(Program("test", [2], [CircularBuffer("ring", 1, 16)], reader=Kernel(kernel)))

    @pytest.mark.parametrize(("given", "lockstep", "core"), [([], None, "[01]"), ([0], None, "1"), ([0], [], "1")])
    def test_an_unset_runtime_argument_is_named(self, attempt, given, lockstep, core):
        async def writer(core):
            core.args["size"]

        program = Program("test", [0, 1], [], writer=Kernel(writer), lockstep=lockstep)
        program.set_args(given, size=1)
        with pytest.raises(SanitizerError, match=rf"core \(0,{core}\), writer kernel writer: .* 'size' is not set"):
            attempt(program)

    def test_other_errors_stay_as_they_are(self, attempt):
        async def reader(core):
            {}["mine"]

        with pytest.raises(KeyError) as error:
            attempt(Program("test", [0], [], reader=Kernel(reader)))
        assert error.value.__notes__ == ["on core (0,0), reader kernel reader"]
