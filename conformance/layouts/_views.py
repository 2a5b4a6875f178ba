"""The views that frameworks make of a dense tensor. A kernel's test for "contiguous" must tell each from one."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.fields import Shape, swapped, with_extent

_ALIGNED = 16  # elements, which are whole vectors in any dtype
_ODD_STRIDES = (0, 1, 7, 1000)  # that a dim of extent 1 may be left with; it never takes a step


class View(NamedTuple):
    strides: Shape
    offset: int = 0


Maker = Callable[[Choices, Shape], View]  # for a shape of rank 1 or more


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> Shape:
    """The strides of a tensor whose dims lie in this order, the slowest first."""
    strides, span = [0] * len(shape), 1
    for dim in reversed(range(len(shape)) if order is None else order):
        strides[dim], span = span, span * max(shape[dim], 1)
    return tuple(strides)


def _outer_dim(choices: Choices, shape: Shape) -> int:
    """One that takes steps, if there is one."""
    return choices.pick([dim for dim, extent in enumerate(shape[:-1]) if extent > 1] or [0])


def contiguous(choices: Choices, shape: Shape, offset: int = 0) -> View:
    return View(dense_strides(shape), offset)


def _narrowed(choices: Choices, shape: Shape, before: int, after: int, is_last: bool = True) -> View:
    dim = len(shape) - 1 if is_last else min(_outer_dim(choices, shape) + 1, max(len(shape) - 2, 0))
    strides = dense_strides(with_extent(shape, dim, before + shape[dim] + after))
    return View(strides, before * strides[dim])


def _with_odd_planes(choices: Choices, shape: Shape) -> View:
    """All that lies inside some dim is dense, and that dim's step is one element longer."""
    dim = _outer_dim(choices, shape)
    inner = dense_strides(shape)
    outer = (stride * (inner[dim] + 1) for stride in dense_strides(shape[: dim + 1]))
    return View((*outer, *inner[dim + 1 :]))


def _stepped(choices: Choices, shape: Shape, is_last: bool) -> View:
    dim = len(shape) - 1 if is_last else _outer_dim(choices, shape)
    strides = dense_strides(with_extent(shape, dim, 2 * shape[dim]))
    return View(with_extent(strides, dim, 2 * strides[dim]))


def _transposed(choices: Choices, shape: Shape, is_last: bool) -> View:
    """Two neighbouring dims."""
    dim = len(shape) - 1 if is_last or len(shape) < 3 else choices.between(1, len(shape) - 2)
    return View(dense_strides(shape, swapped(range(len(shape)), dim - 1, dim)))


def _channels_last(choices: Choices, shape: Shape) -> View:
    dims = range(len(shape))
    return View(dense_strides(shape, [*dims[:1], *dims[2:], *dims[1:2]]))


def _column_major(choices: Choices, shape: Shape) -> View:
    return View(dense_strides(shape, range(len(shape))[::-1]))


def _with_odd_ones(choices: Choices, shape: Shape) -> View:
    strides = dense_strides(shape)
    odd = (*_ODD_STRIDES, *strides)  # or the same as another dim's
    return View(tuple(choices.pick(odd) if extent == 1 else s for extent, s in zip(shape, strides, strict=True)))


def _broadcast(choices: Choices, shape: Shape, dims: str) -> View:
    rank = len(shape)
    kept = choices.below(rank)
    chosen = {"last": {rank - 1}, "outer": {_outer_dim(choices, shape)}, "all but one": set(range(rank)) - {kept}}[dims]
    strides = dense_strides([1 if dim in chosen else extent for dim, extent in enumerate(shape)])
    return View(tuple(0 if dim in chosen else stride for dim, stride in enumerate(strides)))


def _windows(choices: Choices, shape: Shape, is_last: bool) -> View:
    """A sliding window along one dim: it and its neighbour have one stride."""
    if len(shape) < 2:
        return contiguous(choices, shape)
    dim = len(shape) - 2 if is_last else choices.below(len(shape) - 1)
    strides = dense_strides((*shape[:dim], shape[dim] + shape[dim + 1], *shape[dim + 2 :]))
    return View((*strides[: dim + 1], *strides[dim:]))


TRANSPOSED = partial(_transposed, is_last=True)
WRITABLE: tuple[Maker, ...] = (
    contiguous,
    partial(contiguous, offset=1),
    partial(contiguous, offset=_ALIGNED),
    partial(_narrowed, before=0, after=1),  # only the first row is aligned
    partial(_narrowed, before=1, after=_ALIGNED - 1),  # none is, though the pitch is
    partial(_narrowed, before=_ALIGNED, after=0),  # all are
    partial(_narrowed, before=1, after=1, is_last=False),
    _with_odd_planes,
    partial(_stepped, is_last=True),
    partial(_stepped, is_last=False),
    TRANSPOSED,
    partial(_transposed, is_last=False),
    _channels_last,
    _column_major,
    _with_odd_ones,
)
COMMONEST: tuple[Maker, ...] = (contiguous, TRANSPOSED, _channels_last)  # in models
# In these, elements share slots.
READ_ONLY: tuple[Maker, ...] = (
    *(partial(_broadcast, dims=dims) for dims in ("last", "outer", "all but one")),
    *(partial(_windows, is_last=is_last) for is_last in (True, False)),
)
