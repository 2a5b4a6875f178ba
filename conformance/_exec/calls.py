"""One call of the kernels as a message, and what its answer does to the tensors."""

from collections.abc import Sequence
from dataclasses import fields
from enum import IntEnum
from hashlib import sha1
from typing import NamedTuple, Self

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, DType
from tensor_conformance._check.fences import BEFORE, margins_at
from tensor_conformance._check.margins import UNDECLARED, Margins
from tensor_conformance._exec.framing import (
    LARGEST_MESSAGE,
    LARGEST_SMALL_MESSAGE,
    Fields,
    Kind,
    Malformed,
    Message,
    integers,
    listed,
    string,
)
from tensor_conformance._model.backend import Unsupported
from tensor_conformance._model.tensor import Tensor
from tensor_conformance.ops import Op
from tensor_conformance.ops._links import Composite, dtypes_along

_NONE, _LARGEST = -(1 << 63), (1 << 63) - 1
_FENCE_AFTER, _FENCE_BEFORE = 1, 2
_TAG_BYTES = 8
_PAD_VALUE_BYTES = 16  # the widest element


class Status(IntEnum):
    DONE = 0
    DECLINED = 1
    FAILED = 2
    TOUCHED = 3


class Request(NamedTuple):
    tag: bytes  # a hash of the rest, which the answer repeats
    message: Message

    @classmethod
    def of(
        cls,
        op: Op,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        side: int | None,
        margins: Margins = UNDECLARED,
    ) -> Self:
        """`side` is that of its fences, if it has any."""
        tensors = distinct(inputs, outputs)
        if sum(tensor.allocation.nbytes for tensor in tensors) > LARGEST_MESSAGE - LARGEST_SMALL_MESSAGE:
            raise Unsupported("its tensors take over 1 GiB, which is the most that one message holds")
        dtype, numbers = inputs[0].dtype, {id(tensor): number for number, tensor in enumerate(tensors)}
        placed = [margins_at(side, margins, is_input=tensor in inputs) for tensor in tensors]
        fence = _FENCE_BEFORE if side == BEFORE else _FENCE_AFTER
        parts = [
            integers(fence, placed[0].overread or 0) if side else integers(0, 0),
            _op(op, dtype),
            listed(list(map(_op, op.ops, dtypes_along(op, dtype))) if isinstance(op, Composite) else []),
            listed([_memory(tensor, own.align) for tensor, own in zip(tensors, placed, strict=True)]),
            *(listed([_tensor(tensor, numbers[id(tensor)]) for tensor in some]) for some in (inputs, outputs)),
        ]
        if not margins.is_first_edition:
            parts.append(integers(-1 if margins.overread is None else margins.overread))
        body = b"".join(parts)
        tag = sha1(body, usedforsecurity=False).digest()[:_TAG_BYTES]
        return cls(tag, Message(Kind.CALL, tag + body))

    @property
    def largest_answer(self) -> int:
        return len(self.message.payload) + LARGEST_SMALL_MESSAGE


class Answer(NamedTuple):
    status: Status
    touched: int  # the tensor whose fence was
    message: str
    paths: list[str]
    memories: list[memoryview]
    overwritten: int  # bytes of earlier calls' memory

    @classmethod
    def of(cls, payload: bytes, tensors: Sequence[Tensor]) -> Self:
        """Raises `Malformed` unless it fits these tensors."""
        found = Fields(payload[_TAG_BYTES:])
        status, touched, message = found.integer(), found.integer(), found.text()
        paths = found.text().splitlines() + _edges(found.string())
        if status not in list(Status) or (status == Status.TOUCHED and not 0 <= touched < len(tensors)):
            raise Malformed(f"an answer has the unknown status {status}, or names a tensor that its call lacks")
        count, memories = found.integer(), [found.string() for _ in tensors]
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


def _memory(tensor: Tensor, align: int) -> bytes:
    item = tensor.allocation.itemsize
    return string(tensor.allocation.tobytes()) + integers(tensor.offset * item, tensor.storage.nbytes, max(item, align))


def _tensor(tensor: Tensor, memory: int) -> bytes:
    element, layout, strides = BY_DTYPE[tensor.dtype], tensor.layout, tensor.strides
    parts = [
        integers(memory),
        string(element.name),
        integers(element.bits),
        string(layout.kind),
        string(layout.variant_name()),
        integers(len(tensor.shape), *tensor.shape, *tensor.allocated),
        integers(False) if strides is None else integers(True, *strides),
        integers(tensor.storage_offset),
    ]
    return b"".join(parts)
