"""One call of the kernels as a message, and what its answer does to the tensors."""

import os
from collections.abc import Sequence
from dataclasses import fields
from enum import IntEnum
from functools import lru_cache
from hashlib import sha1
from typing import Any, NamedTuple, Self

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, Array, DType
from tensor_conformance._check.fences import BEFORE, margins_at
from tensor_conformance._check.margins import UNDECLARED, Margins
from tensor_conformance._exec.framing import (
    LARGEST_MESSAGE,
    LARGEST_SMALL_MESSAGE,
    Fields,
    Kind,
    Malformed,
    Message,
    around,
    integers,
    listed,
    string,
)
from tensor_conformance._exec.shared_memory import Lent
from tensor_conformance._model.backend import Unsupported
from tensor_conformance._model.tensor import Tensor
from tensor_conformance.layouts import Layout
from tensor_conformance.ops import Op
from tensor_conformance.ops._links import Composite, dtypes_along

_NONE, _LARGEST = -(1 << 63), (1 << 63) - 1
_FENCE_AFTER, _FENCE_BEFORE = 1, 2
_TAG_BYTES = 8
# Bytes. A tag only has to tell one call from another, so past the first it is of one byte in so many.
_MOST_HASHED, _SAMPLE_STEP = 1 << 12, 61
_PAD_VALUE_BYTES = 16  # the widest element


class Status(IntEnum):
    DONE = 0
    DECLINED = 1
    FAILED = 2
    TOUCHED = 3


_NOTHING_OVERWRITTEN = integers(0)
_DONE, _NO_PATHS = integers(Status.DONE, -1) + string(""), string("") + string("")


class Request(NamedTuple):
    tag: bytes  # a hash of the call, which the answer repeats
    message: Message

    @classmethod
    def of(
        cls,
        op: Op,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        side: int | None,
        margins: Margins = UNDECLARED,
    ) -> "Request":
        """`side` is that of its fences, if it has any."""
        allocations = [tensor.allocation.view(np.uint8) for tensor in distinct(inputs, outputs)]
        return Form(op, inputs, outputs, margins).filled(allocations, side)

    @property
    def largest_answer(self) -> int:
        return len(self.message.payload) + LARGEST_SMALL_MESSAGE


class Form:
    """What all the calls of one case have in common."""

    def __init__(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor], margins: Margins) -> None:
        tensors, dtype = distinct(inputs, outputs), inputs[0].dtype
        self.nbytes = sum([tensor._allocation.nbytes for tensor in tensors])
        if self.nbytes > LARGEST_MESSAGE - LARGEST_SMALL_MESSAGE:
            raise Unsupported("its tensors take over 1 GiB, which is the most that one message holds")
        numbers = {tensor: number for number, tensor in enumerate(tensors)}
        links = list(map(_op, op.ops, dtypes_along(op, dtype))) if isinstance(op, Composite) else []
        self._margins, self._head = margins, b"".join([_op(op, dtype), listed(links), integers(len(tensors))])
        self._are_inputs = tuple([tensor in inputs for tensor in tensors])
        self._items = tuple([tensor._allocation.itemsize for tensor in tensors])
        self._around = [around(tensor._allocation.nbytes) for tensor in tensors]
        self._storage = [integers(x.offset * x._allocation.itemsize, x._storage.nbytes) for x in tensors]
        self._tail = b"".join([listed([_tensor(x, numbers[x]) for x in some]) for some in (inputs, outputs)])
        if margins.edition > 1:
            self._tail += integers(-1 if margins.overread is None else margins.overread)

    def filled(self, allocations: Sequence[Array], side: int | None) -> Request:
        """`allocations` are bytes."""
        fence, alignments = _placement(side, self._margins, self._are_inputs, self._items)
        parts: list[Any] = [fence, self._head]
        for number, (before, after) in enumerate(self._around):
            parts += before, allocations[number], after, self._storage[number], alignments[number]
        parts.append(self._tail)
        hashed = parts
        if self._margins.edition > 2 and self.nbytes > _MOST_HASHED:
            hashed = [fence, self._head, *alignments, self._tail, *(x[::_SAMPLE_STEP].tobytes() for x in allocations)]
        tag = sha1(b"".join(hashed), usedforsecurity=False).digest()[:_TAG_BYTES]
        return Request(tag, Message(Kind.CALL, b"".join([tag, *parts])))

    def pointing_to(self, lent: Sequence[Lent], side: int | None) -> Request:
        """A call whose allocations are in shared memory."""
        fence, alignments = _placement(side, self._margins, self._are_inputs, self._items)
        parts = [fence, self._head]
        for (offset, copy), storage, alignment in zip(lent, self._storage, alignments, strict=True):
            parts += integers(offset, len(copy)), storage, alignment
        tag = os.urandom(_TAG_BYTES)  # no answer to such a call is ever kept
        return Request(tag, Message(Kind.SHARED_CALL, b"".join([tag, *parts, self._tail])))

    def ending(self, allocations: Sequence[Array]) -> bytes:
        """Of an answer that has these bytes, and has seen no write to an earlier call's."""
        parts: list[Any] = [integers(len(allocations))]
        for number, (before, after) in enumerate(self._around):
            parts += before, allocations[number], after
        parts.append(_NOTHING_OVERWRITTEN)
        return b"".join(parts)


def paths_in(answer: bytes, ending: bytes) -> list[str] | None:
    """None unless the call was done, and its answer has that ending."""
    if not answer.startswith(_DONE, _TAG_BYTES) or not answer.endswith(ending):
        return None
    middle = answer[_TAG_BYTES + len(_DONE) : -len(ending)]
    if middle == _NO_PATHS:
        return []
    found = Fields(middle)
    paths = found.text().splitlines() + _edges(found.string())
    return paths if found.is_at_its_end else None


@lru_cache(maxsize=64)
def _placement(
    side: int | None, margins: Margins, are_inputs: Sequence[bool], items: Sequence[int]
) -> tuple[bytes, list[bytes]]:
    """The fields for the fences, and for the alignment of each tensor."""
    placed = [margins_at(side, margins, is_input=is_input) for is_input in are_inputs]
    fence = (_FENCE_BEFORE if side == BEFORE else _FENCE_AFTER, placed[0].overread or 0) if side else (0, 0)
    return integers(*fence), [integers(max(item, own.align)) for item, own in zip(items, placed, strict=True)]


class Answer(NamedTuple):
    status: Status
    touched: int  # the tensor whose fence was
    message: str
    paths: list[str]
    memories: list[memoryview]
    overwritten: int  # bytes of earlier calls' memory

    @classmethod
    def of(cls, payload: bytes, tensors: Sequence[Tensor], lent: Sequence[Lent] = ()) -> Self:
        """Raises `Malformed` unless it fits these tensors. Those that were `lent` come back in the same place."""
        found = Fields(memoryview(payload)[_TAG_BYTES:])
        status, touched, message = found.integer(), found.integer(), found.text()
        paths = found.text().splitlines() + _edges(found.string())
        if status not in list(Status) or (status == Status.TOUCHED and not 0 <= touched < len(tensors)):
            raise Malformed(f"an answer has the unknown status {status}, or names a tensor that its call lacks")
        count, memories = found.integer(), [found.string() for _ in tensors]
        memories = [copy.data for _, copy in lent] or memories
        if count != len(tensors) or list(map(len, memories)) != [tensor.allocation.nbytes for tensor in tensors]:
            raise Malformed("an answer has other tensors than its call")
        return cls(Status(status), touched, message, paths, memories, found.added_integer())

    def store(self, tensors: Sequence[Tensor]) -> None:
        for tensor, memory in zip(tensors, self.memories, strict=True):
            tensor.allocation.view(np.uint8)[...] = np.frombuffer(memory, np.uint8)


def tag_of(answer: bytes) -> bytes:
    return answer[:_TAG_BYTES]


def distinct(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[Tensor]:
    """An aliased tensor is sent once."""
    return list(dict.fromkeys([*inputs, *outputs]))


def _edges(bitmap: memoryview) -> list[str]:
    if not bitmap:
        return []
    reached = np.flatnonzero(np.unpackbits(np.frombuffer(bitmap, np.uint8), bitorder="little"))
    return [f"edge {number:04x}" for number in reached.tolist()]


@lru_cache(maxsize=64)
def _op(op: Op, dtype: DType) -> bytes:
    names = [] if isinstance(op, Composite) else [field.name for field in fields(op)]
    return string(op.name) + listed([_argument(op, name, dtype) for name in names])


def _argument(op: Op, name: str, dtype: DType) -> bytes:
    value = getattr(op, name)
    text, values = "", list[int]()
    if isinstance(value, str):
        text = value
    elif value is not None and name in op.value_fields:
        values = np.frombuffer(BY_DTYPE[dtype].to_bits(value).to_bytes(_PAD_VALUE_BYTES, "little"), "<i8").tolist()
    elif value is not None:
        values = list(map(_clamped, value if isinstance(value, tuple) else [value]))
    return string(name) + string(text) + integers(len(values), *values)


def _clamped(number: int | None) -> int:
    """Only a slice's bounds and steps can be larger, and there it makes no difference."""
    return _NONE if number is None else max(-_LARGEST, min(number, _LARGEST))


def _tensor(tensor: Tensor, memory: int) -> bytes:
    strides = tensor.strides
    shapes = len(tensor.shape), *tensor.shape, *tensor.allocated, strides is not None, *(strides or ())
    return integers(memory) + _names(tensor.dtype, tensor.layout) + integers(*shapes, tensor.storage_offset)


@lru_cache(maxsize=64)
def _names(dtype: DType, layout: Layout) -> bytes:
    element = BY_DTYPE[dtype]
    return string(element.name) + integers(element.bits) + string(layout.kind) + string(layout.variant_name())
