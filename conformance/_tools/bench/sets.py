"""The named sets of benchmarks, and case files read as one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations
from pathlib import Path

from tensor_conformance import layouts, ops
from tensor_conformance._basics.dtypes import element_type
from tensor_conformance._basics.errors import BadInput, unknown
from tensor_conformance._basics.fields import Shape
from tensor_conformance._formats.case_reader import Stored, blamed_on, stored_in
from tensor_conformance._formats.entry import Entry, Input, Step
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import largest_tensor
from tensor_conformance._tools.bench.permutes import HIGH_RANK, MODELS, random_permutes

Parse = Callable[[Stored], Entry]

_RANK4_SHAPES = ((1, 1, 32, 32), (1, 1, 128, 128), (32, 32, 32, 32), (96, 96, 96, 96))
# 100 MB of float32: past a GPU's cache, and within the smallest limit that Vulkan allows on a buffer.
_OFFSETS_SHAPE = (2, 192, 256, 256)
_DIM_NAMES = {1: "c", 2: "h", 3: "w"}


@dataclass(frozen=True)
class Benchmark:
    group: str  # figures are summed up by group
    label: str
    step: Step  # its layouts may be open

    @property
    def name(self) -> str:
        """Matches the rows of two runs."""
        return f"{self.group} {self.label} {self.step.dtype.name}"

    def case(self) -> Case:
        """Its case, with plain buffers where the layouts are open."""
        return self.step.example()


def select(
    sources: Sequence[str],
    dtypes: Sequence[str],
    words: Sequence[str],
    elements: tuple[int, float],
    parse: Parse = Stored.parse,
) -> list[Benchmark]:
    """The benchmarks whose names have all the words, and whose largest tensor is within the bounds."""
    wanted: Sequence[str | None] = dtypes or [None]
    loaded = {one.name: one for source in sources for dtype in wanted for one in load(source, dtype, parse)}
    least, most = elements
    chosen = [
        benchmark
        for name, benchmark in loaded.items()
        if all(word in name for word in words) and least <= largest_tensor(benchmark.case()) <= most
    ]
    if not chosen:
        raise BadInput(f"none of the {len(loaded)} cases of {', '.join(sources)} is left after -k and the size bounds")
    return chosen


def load(source: str, dtype: str | None = None, parse: Parse = Stored.parse) -> list[Benchmark]:
    """A named set, or a case file or folder. `dtype` replaces its own."""
    benchmarks = list(SETS[source]() if source in SETS else _stored(source, parse))
    if dtype is None:
        return benchmarks
    with blamed_on(f"{source} as {dtype}"):
        benchmarks = [replace(one, step=replace(one.step, dtype=element_type(dtype).dtype)) for one in benchmarks]
        for benchmark in benchmarks:
            benchmark.case()
    return benchmarks


def _rank4() -> Iterator[Benchmark]:
    for shape in _RANK4_SHAPES:
        for dims in permutations(range(4)):
            if dims[-1] in (0, 1):
                yield Benchmark(f"rank4/{_extents(shape)}", _digits(dims), _step(ops.Permute(dims), [shape]))


def _high_rank() -> Iterator[Benchmark]:
    for shape, dims in HIGH_RANK:
        yield Benchmark("high-rank", f"{_extents(shape)}:{_digits(dims)}", _step(ops.Permute(dims), [shape]))


def _offsets() -> Iterator[Benchmark]:
    for group, layout in ("buffer", None), ("texture", layouts.Texture("channels")):
        for dim, dim_name in _DIM_NAMES.items():
            for alignment, first, second in ("aligned", 32, 16), ("unaligned", 33, 18):
                for op, shapes in _offset_ops(dim, first, second):
                    label = f"{op.name}-{dim_name}-{alignment}"
                    yield Benchmark(f"offsets/{group}", label, _step(op, shapes, layout))


def _offset_ops(dim: int, first: int, second: int) -> Iterator[tuple[ops.Op, list[Shape]]]:
    """Each op with its inputs' shapes, cutting along `dim` at these two offsets."""
    shape, zeros = _OFFSETS_SHAPE, (0, 0, 0, 0)

    def along(values: Shape, value: int) -> Shape:
        return (*values[:dim], value, *values[dim + 1 :])

    rest = shape[dim] - first
    yield ops.CopyOffset(along(shape, rest), along(zeros, first), along(zeros, second), shape), [shape]
    yield ops.Slice(along(zeros, first), shape, (1, 1, 1, 1)), [shape]
    sizes = (first, 64 + second, rest - 64 - second)
    yield ops.Split(dim, sizes), [shape]
    yield ops.Concat(dim), [along(shape, size) for size in sizes]


def random_set(dtype: str, seed: int = 0) -> Iterator[Benchmark]:
    for shape, dims in random_permutes(element_type(dtype).dtype.itemsize, seed):
        yield Benchmark("random", f"{_extents(shape)}:{_digits(dims)}", _step(ops.Permute(dims), [shape], dtype=dtype))


def _models() -> Iterator[Benchmark]:
    for label, dtype, shape, dims in MODELS:
        yield Benchmark("models", label, _step(ops.Permute(dims), [shape], dtype=dtype))


SETS: dict[str, Callable[[], Iterator[Benchmark]]] = {
    "rank4": _rank4,
    "high-rank": _high_rank,
    "offsets": _offsets,
    **{f"random-{dtype}": partial(random_set, dtype) for dtype in ("int8", "float16", "float32", "float64")},
    "models": _models,
}


def _stored(source: str, parse: Parse) -> Iterator[Benchmark]:
    if not Path(source).exists():
        raise BadInput(f"there is no file {source}, and it is an {unknown('set', source, SETS)}")
    for entry in map(parse, stored_in([Path(source)])):
        if len(entry.steps) > 1:
            raise BadInput(f"{entry.origin}: a sequence cannot be timed; give its cases as entries of their own")
        # Named by content, so that editing the file never pairs a saved row with another case.
        (step,) = entry.steps
        case = step.example()
        label = f"{case.op.name}-{_extents(case._lead.shape)}-{case._digest >> 40:06x}"
        yield Benchmark(entry.name.rpartition("-")[0], label, step)


def _step(op: ops.Op, shapes: list[Shape], layout: layouts.Layout | None = None, dtype: str = "float32") -> Step:
    return Step(op, element_type(dtype).dtype, tuple(Input(shape, layout) for shape in shapes), None, None)


def _extents(shape: Shape) -> str:
    return "x".join(map(str, shape))


def _digits(dims: Shape) -> str:
    return "".join(map(str, dims))
