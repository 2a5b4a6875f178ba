"""Finds out which kernels a runtime lacks, so that its adapter does not declare them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensor_conformance import Backend, Case, NativeBackend, Supports, Tensor, TensorSpec, Unsupported, ops
from tensor_conformance._model.where import ForOps
from tensor_conformance.backends._links import links_in

_MATRIX = TensorSpec((2, 2))
_OF_A_MATRIX = (
    *(ops.Clone(), ops.Permute((1, 0)), ops.Transpose(0, 1), ops.Reshape((4,)), ops.Unsqueeze(0), ops.Flip((0,))),
    *(ops.Slice((0, 0), (1, 2), (1, 1)), ops.Select(0, 0), ops.IndexSelect(0, (1,)), ops.Split(0, (1, 1))),
    *(ops.Expand((2, 2, 2)), ops.Repeat((2, 1)), ops.Roll((0,), (1,)), ops.CopyOffset((1, 1), (0, 0), (1, 1), (2, 2))),
    *(ops.Triangle(True), ops.Fill(1), ops.Unfold(0, 1, 1), ops.RepeatInterleave(0, (2,)), ops.Resize((4, 4))),
)


class _Kernel(NamedTuple):
    op: str
    dtypes: tuple[str, str]  # of its input and its result
    variant: str  # its mode, or the dtype of its indices
    takes_a_list: bool  # a `take` may have one kernel for a list of indices, and another for other ranks


def drop_missing_kernels(backend: Backend, attempt: Callable[[Case], object], *shipped: Sequence[Supports]) -> None:
    """Only from the `shipped` rows: those that a subclass states are its own claim."""
    if any(backend.capabilities is rows for rows in shipped):
        backend.capabilities = without_missing_kernels(backend.capabilities, attempt)


def without_missing_kernels(rows: Sequence[Supports], attempt: Callable[[Case], object]) -> list[Supports]:
    """`attempt` gets one small case for each kernel, and raises `Unsupported` if the runtime has none."""

    @cache
    def is_declined(sample: Case) -> bool:
        try:
            attempt(sample)
        except Exception as error:  # any other error is a fault, which the run must meet
            return isinstance(error, Unsupported)
        return False

    admitted = [list(filter(row.admits, _samples(row))) for row in rows]
    missing = {_kernels_of(sample)[0] for samples in admitted for sample in samples if is_declined(sample)}
    narrowed = (_narrowed(row, samples, missing) for row, samples in zip(rows, admitted, strict=True))
    return [row for row in narrowed if row is not None]


def run_on_zeros(backend: NativeBackend, case: Case) -> None:
    def zeros(spec: TensorSpec) -> Tensor:
        size = prod(spec.shape)
        return Tensor(spec, np.zeros(size, spec.dtype or case.dtype), 0, size)

    backend.program(case)(list(map(zeros, case.inputs)), list(map(zeros, case.outputs)))


def _narrowed(row: Supports, samples: Sequence[Case], missing: set[_Kernel]) -> Supports | None:
    """A name goes when all of its kernels are missing, and `where` keeps out the other missing ones."""
    asked = {_kernels_of(sample)[0] for sample in samples}
    present = asked - missing

    def kept(names: Sequence[Any], is_about: Callable[[_Kernel, Any], bool]) -> list[Any]:
        """One that no sample has, such as `chain`, stays."""
        about = {name: {kernel for kernel in asked if is_about(kernel, name)} for name in names}
        return [name for name, kernels in about.items() if not kernels or kernels & present]

    names: dict[str, Any] = {
        "ops": kept(row.ops, lambda kernel, op: kernel.op == op),
        "dtypes": kept(row.dtypes, lambda kernel, dtype: dtype in kernel.dtypes),
        "pad_modes": kept(row.pad_modes, lambda kernel, mode: kernel.variant == mode),
        "index_dtypes": kept(row.index_dtypes, lambda kernel, dtype: kernel.variant == dtype),
    }
    if not names["ops"] or not names["dtypes"]:
        return None
    names = {keyword: values for keyword, values in names.items() if values}  # else their ops have gone too

    def has_kernels(case: Case) -> bool:
        return missing.isdisjoint(_kernels_of(case)) and (not callable(row.where) or bool(row.where(case)))

    where = replace(row.where, holds=has_kernels) if isinstance(row.where, ForOps) else has_kernels
    return replace(row, **names, where=where if missing else row.where)


def _kernels_of(case: Case) -> list[_Kernel]:
    takes_a_list = isinstance(case.op, ops.Take) and len(case.inputs[1].shape) == 1
    return [
        _Kernel(link.name, (dtype.name, link.result_dtype(dtype).name), _variant(link, case), takes_a_list)
        for link, _, dtype in links_in(case)
    ]


def _variant(op: ops.Op, case: Case) -> str:
    match op:
        case ops.Pad() | ops.PadOrCrop() | ops.DepthToSpace() | ops.SpaceToDepth():
            return op.mode
        case ops.Indexed():
            return np.dtype(case.inputs[1].dtype).name if op is case.op else ""
    return ""


def _samples(row: Supports) -> Iterator[Case]:
    calls: list[tuple[ops.Op, list[TensorSpec]]] = [(op, [_MATRIX]) for op in _OF_A_MATRIX]
    calls += [(ops.Concat(0), [_MATRIX, _MATRIX]), (ops.Squeeze((0,)), [TensorSpec((1, 2))])]
    calls += [(ops.Where(), [_MATRIX] * 3)]
    for to in row.dtypes:
        calls += [(ops.Convert(to), [_MATRIX]), (ops.Bitcast(to), [_MATRIX])]
        calls += [(op(to), [_MATRIX, TensorSpec(())]) for op in (ops.Quantize, ops.Dequantize)]
    for pad in ops.Pad, ops.PadOrCrop:
        calls += [(pad((0, 1), (0, 1), 0, mode), [_MATRIX]) for mode in row.pad_modes]  # type: ignore[arg-type]
    for mode in "DCR", "CRD":
        calls += [(op(2, mode), [TensorSpec((1, 4, 2, 2))]) for op in (ops.DepthToSpace, ops.SpaceToDepth)]
    for dtype in row.index_dtypes:
        a_row, a_list = TensorSpec((1, 2)), TensorSpec((1,), dtype=dtype, values=[0])
        by_element, a_pair = (TensorSpec(shape, dtype=dtype, values=[0, 0]) for shape in [(1, 2), (2,)])
        calls += [(ops.Take(0), [_MATRIX, indices]) for indices in (a_list, by_element)]
        calls += [(op(0), [_MATRIX, by_element]) for op in (ops.Gather, ops.GatherElements)]
        calls += [(op(0, (2, 2)), [a_row, by_element]) for op in (ops.Scatter, ops.ScatterElements)]
        calls += [(op, [a_row, a_list]) for op in (ops.IndexCopy(0, (2, 2)), ops.CacheUpdate(1, 2, (1, 2)))]
        calls += [(op, [_MATRIX, a_pair]) for op in (ops.GatherNd(2), ops.BatchTake(1, 1), ops.DynamicSlice((1, 1)))]
        calls += [(ops.ScatterNd(1, (2, 1, 2)), [a_row, a_list]), (ops.DynamicUpdate((1, 2), (2, 2)), [a_row, a_pair])]
    for (op, inputs), dtype in product(calls, row.dtypes):
        if op.name in row.ops:
            with suppress(ValueError):  # some ops take only some pairs of dtypes
                yield Case(op, dtype, inputs)
