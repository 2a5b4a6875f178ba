"""An op as the links of a chain, for adapters that treat one op as a chain of one."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tensor_conformance import Case, ops

Shape = tuple[int, ...]


def links_of(op: ops.Op, shape: Shape, dtype: np.dtype[Any]) -> Iterator[tuple[ops.Op, Shape, np.dtype[Any]]]:
    """Each with the shape and the dtype of its first input."""
    *earlier, last = op.ops if isinstance(op, ops.Chain) else [op]
    for link in earlier:
        yield link, shape, dtype
        shape, dtype = link.output_shapes([shape])[0], link.result_dtype(dtype)
    yield last, shape, dtype


def links_in(case: Case) -> Iterator[tuple[ops.Op, Shape, np.dtype[Any]]]:
    return links_of(case.op, case.inputs[0].shape, case.dtype)


def reflects_nothing(case: Case) -> bool:
    return any(isinstance(link, ops.Pad) and link.mode == "reflect" and 0 in shape for link, shape, _ in links_in(case))


def pads_within_extents(case: Case, short_by: Mapping[str, int]) -> bool:
    """Whether each pad in one of these modes stays that much short of its dim's extent."""
    return all(
        max(before, after) <= max(extent - short_by[link.mode], 0)
        for link, shape, _ in links_in(case)
        if isinstance(link, ops.Pad) and link.mode in short_by
        for before, after, extent in zip(link.before, link.after, shape, strict=True)
    )
