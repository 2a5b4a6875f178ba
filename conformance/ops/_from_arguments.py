"""What follows from an op's `arguments` and `reference` alone: its shapes, its ranks, and a way to draw its cases."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tensor_conformance._basics.caching import cached
from tensor_conformance._basics.choices import Choices, Fixed
from tensor_conformance._basics.deadline import require_time
from tensor_conformance._basics.errors import BadInput, raised
from tensor_conformance._basics.fields import Shape, fields_of, is_plain, with_extent
from tensor_conformance._basics.sizes import rounded_up

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

    from tensor_conformance.ops._base import Call, Op
    from tensor_conformance.ops._frame import Frame

_MOST_ELEMENTS = 1 << 31  # the reference runs on real arrays, of one byte an element
_MOST_TO_ASK, _STEP = 1 << 28, 1680  # elements; and a step of an extent that keeps its remainders by most small numbers
_FACTORS = (
    2,
    3,
    4,
    8,
    9,
    16,
)  # that an op may need an extent to have: halves, colour channels, blocks and their squares
_MOST_GROWTH = 16  # of a shape that is changed to suit an op, unless it stays under the next
_ALWAYS_SMALL = 4096
_DRAWS = 4  # shapes that an op is drawn for, before settling for one that is known to work
_PROBE_EXAMPLES = 6
# No one refuses arguments with these. Taking a typo for a refusal would leave its branch untested, and the run green.
_SLIPS = (AttributeError, NameError, TypeError, ImportError)
# Distinct extents, extents with many factors, equal ones and ones; short at the front, so that high ranks stay small.
_PROBE_SHAPES = ((1, 2, 1, 2, 2, 3, 5, 7), (2, 1, 2, 1, 2, 4, 6, 12), (1, 1, 2, 2, 4, 4, 4, 4), (1,) * 8)


@cached
def shapes_by_reference(op: Op, shapes: tuple[Shape, ...]) -> tuple[Shape, ...]:
    if sum(map(prod, shapes)) > _MOST_TO_ASK and (continued := _continued(op, shapes)):
        return continued
    if sum(map(prod, shapes)) > _MOST_ELEMENTS:
        raise ValueError(f"inputs: {op.name} takes at most {_MOST_ELEMENTS:,} elements")
    inputs = [np.zeros(shape, np.uint8) for shape in shapes]
    for array in inputs:
        array.flags.writeable = False
    try:
        results = op.reference(inputs)
    except Exception as error:
        given = " and ".join(str(list(shape)) for shape in shapes)
        raise ValueError(f"{op!r} does not fit {given}: its reference {raised(error)}") from error
    is_list = isinstance(results, (list, tuple)) and all(isinstance(x, (np.ndarray, np.generic)) for x in results)
    if not is_list:
        raise BadInput(f"op {type(op).__name__}: reference must return a list of arrays, not {type(results).__name__}")
    if not results:
        raise ValueError(f"{op!r} has no output for these inputs")
    return tuple(result.shape for result in results)


def _continued(op: Op, shapes: tuple[Shape, ...]) -> tuple[Shape, ...] | None:
    """From three shorter inputs, if the results grow in even steps with the longest extent. The check confirms it."""
    longest = max(extent for shape in shapes for extent in shape)
    steps, rest = divmod(longest, _STEP)
    shorter = [
        tuple(tuple(rest + n * _STEP if extent == longest else extent for extent in shape) for shape in shapes)
        for n in (1, 2, 3)
    ]
    if sum(map(prod, shorter[-1])) > _MOST_TO_ASK >> 4:
        return None
    try:
        results = list(zip(*(shapes_by_reference(op, inputs) for inputs in shorter), strict=True))
        extents = [list(zip(*result, strict=True)) for result in results]
    except ValueError:
        return None
    if any(b - a != c - b or b < a for result in extents for a, b, c in result):
        return None
    return tuple(tuple(a + (steps - 1) * (b - a) for a, b, _ in result) for result in extents)


@cached
def strategy_for(op_type: type[Op], shape: Shape) -> SearchStrategy[Op]:
    """`arguments`, with whatever goes wrong in it put down to the op."""
    from hypothesis import strategies as st
    from hypothesis.errors import UnsatisfiedAssumption

    @contextmanager
    def blamed(advice: str = "") -> Iterator[None]:
        try:
            yield
        except UnsatisfiedAssumption:
            raise
        except Exception as error:
            problem = error if isinstance(error, BadInput) else f"raised {type(error).__name__}: {error}{advice}"
            raise BadInput(f"op {op_type.__name__}: arguments({shape}) {problem}") from None

    @st.composite
    def checked(draw: st.DrawFn) -> Op:
        require_time()
        with blamed():
            op = draw(strategy)
            if type(op) is not op_type:
                raise BadInput(f"must draw instances of it, not {op!r}")
        _require_plain_fields(op)
        return op

    require_time()
    with blamed("; return st.nothing() for a shape that has no op"):
        strategy = op_type.arguments(shape)
        if not isinstance(strategy, st.SearchStrategy):
            raise BadInput(f"must return a Hypothesis strategy, not {strategy!r}")
        strategy.validate()
        return st.nothing() if strategy.is_empty else checked()


def _require_plain_fields(op: Op) -> None:
    for field, value in fields_of(op).items():
        if field not in op.value_fields and not is_plain(value):
            raise BadInput(
                f"op {type(op).__name__}: the field {field} is {value!r}; "
                "fields are ints, bools, strings, None or tuples of those"
            )


def draw(op_type: type[Op], choices: Choices, frame: Frame) -> Call | None:
    def meets_frame(call: Call) -> bool:
        outputs = call[0].output_shapes(call[1])
        is_empty = any(0 in shape for shape in (*call[1], *outputs))
        return len(outputs[0]) in frame.output_ranks and (frame.empty or not is_empty)

    for shape, strategy in islice(_suitable(op_type, choices._branch(), frame.input_shape(choices)), _DRAWS):
        op = choices.example(strategy)
        if op and not _misfit(op, shape) and meets_frame((op, op.input_shapes(shape))):
            shapes = op.input_shapes(shape)
            return op if frame.raw else op.normalized(shapes), shapes
    known = [call for call in probe(op_type, frame.rank, frame.empty).calls if meets_frame(call)]
    known = [(op if frame.raw else op.normalized(shapes), shapes) for op, shapes in known]
    return choices.pick(known) if known else None


def output_ranks(op_type: type[Op], rank: int, raw: bool, empty: bool) -> list[int]:
    calls = [(op, shapes) for op, shapes in probe(op_type, rank, empty).calls if not raw or op.is_raw(shapes)]
    return sorted({len(op.output_shapes(shapes)[0]) for op, shapes in calls})


class Probe(NamedTuple):
    calls: list[Call]
    misfits: list[str]  # why the reference refused others that `arguments` offered


@cached
def probe(op_type: type[Op], rank: int, empty: bool) -> Probe:
    """A spread of the op's cases at one rank."""
    found = Probe([], [])
    if empty and not rank:  # a scalar has one element
        return found
    for number, template in enumerate(_PROBE_SHAPES):
        start = template[len(template) - rank :]
        start = with_extent(start, number % rank, 0) if empty else start
        for shape, strategy in islice(_suitable(op_type, Fixed(number), start), 1):
            for op in dict.fromkeys(Fixed(number)._examples(strategy, _PROBE_EXAMPLES)):
                if misfit := _misfit(op, shape):
                    found.misfits.append(misfit)
                else:
                    found.calls.append((op, op.input_shapes(shape)))
    return found


def _misfit(op: Op, shape: Shape) -> str | None:
    """Why the op does not fit a shape that `arguments` offered it for, if it does not."""
    shapes = op.input_shapes(shape)
    if len(shapes) not in op.input_counts:
        raise BadInput(f"op {type(op).__name__}: input_shapes gives {len(shapes)} shapes; set input_counts to match")
    try:
        op.output_shapes(shapes)
    except ValueError as error:
        if isinstance(error.__cause__, _SLIPS):
            raise BadInput(f"op {type(op).__name__} is broken: {error}") from None
        return str(error)
    return None


def _suitable(op_type: type[Op], choices: Choices, shape: Shape) -> Iterator[tuple[Shape, SearchStrategy[Op]]]:
    """The shape, and then shapes ever less like it, as far as the op has arguments for them."""
    room, seen = max(_MOST_GROWTH * prod(shape), _ALWAYS_SMALL), set()
    for candidate in _nearby(choices, shape):
        if candidate not in seen and prod(candidate) <= room and (0 in candidate) == (0 in shape):
            seen.add(candidate)
            if not (strategy := strategy_for(op_type, candidate)).is_empty:
                yield candidate, strategy


def _nearby(choices: Choices, shape: Shape) -> Iterator[Shape]:
    """Ops ask for extents that have a factor, are equal, or have a given value. The longest extent goes last."""
    yield shape
    dims = sorted(choices.some(range(len(shape)), len(shape)), key=lambda dim: shape[dim] == max(shape))
    for dim in dims:
        yield from (with_extent(shape, dim, rounded_up(shape[dim], factor)) for factor in _FACTORS)
        yield from (with_extent(shape, dim, extent) for extent in (1, 2, 3, 4, *shape))
    for factor in _FACTORS:
        for kept in reversed(range(len(shape) - 1)):
            yield *shape[:kept], *(rounded_up(extent, factor) for extent in shape[kept:])
        yield (factor,) * len(shape)
