"""An op as the links of a chain, for adapters that treat one op as a chain of one."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tensor_conformance import Case, ops

Shape = tuple[int, ...]

# Ops that runtimes tend to have all of, or none.
BY_INDEX = ("take", "gather", "scatter", "gather_elements", "scatter_elements", "gather_nd", "scatter_nd")
COMPOSITES = ("chain", "graph", "add", "multiply", "reduce_max")


def links_of(op: ops.Op, shape: Shape, dtype: np.dtype[Any]) -> Iterator[tuple[ops.Op, Shape, np.dtype[Any]]]:
    """Each with the shape and the dtype of its first input."""
    *earlier, last = op.ops if isinstance(op, ops.Chain) else [op]
    for link in earlier:
        yield link, shape, dtype
        shape, dtype = link.output_shapes([shape])[0], link.result_dtype(dtype)
    yield last, shape, dtype


def links_in(case: Case) -> Iterator[tuple[ops.Op, Shape, np.dtype[Any]]]:
    """Like `links_of`, for the nodes of a graph too."""
    flow = case.dataflow
    return ((node.op, flow.shapes[node.inputs[0]], flow.dtypes[node.inputs[0]]) for node in flow.nodes)


def pads_in(case: Case) -> Iterator[tuple[ops.Pad, Shape]]:
    """Each with the shape that it pads, which is what a `pad_or_crop` leaves of its input."""
    for link, shape, _ in links_in(case):
        if isinstance(link, ops.Pad):
            yield link, shape
        elif isinstance(link, ops.PadOrCrop):
            yield link.pad_for(shape), link.kept(shape)[1]


def reflects_nothing(case: Case) -> bool:
    return any(pad.mode == "reflect" and 0 in shape for pad, shape in pads_in(case))


def pads_within_extents(case: Case, short_by: Mapping[str, int]) -> bool:
    """Whether each pad in one of these modes stays that much short of its dim's extent."""
    return all(
        max(before, after) <= max(extent - short_by[pad.mode], 0)
        for pad, shape in pads_in(case)
        if pad.mode in short_by
        for before, after, extent in zip(pad.before, pad.after, shape, strict=True)
    )


def resizes_clearly(case: Case) -> bool:
    """Runtimes work out a coordinate in float32, so one that is within rounding of a tie may go either way."""
    resizes = ((link, shape) for link, shape, _ in links_in(case) if isinstance(link, ops.Resize))
    return not any(link.traits([shape])["close_call"] for link, shape in resizes)
