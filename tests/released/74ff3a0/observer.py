"""Writes down what each case hands to a kernel, and so what its file was taken to mean."""

import dataclasses
import json
import zlib
from pathlib import Path

import numpy as np
from plugin import Everything

from tensor_conformance import ops

VAST = 1 << 20


def plain(value):
    if dataclasses.is_dataclass(value):
        fields = {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {"class": type(value).__name__, **fields}
    return [plain(item) for item in value] if isinstance(value, tuple) else value


def described_op(op, dtype):
    described = plain(op)
    for name in op.value_fields:
        if described[name] is not None:
            described[name] = np.array(described[name], dtype).tobytes().hex()
    return described


def described_tensor(tensor, tensors):
    names = "shape", "allocated", "layout", "strides", "storage_offset"
    described = {name: plain(getattr(tensor, name)) for name in names}
    described |= {"dtype": tensor.dtype.name, "storage": tensor.storage.size}
    described["object"] = [other is tensor for other in tensors].index(True)
    if tensor.storage.size < VAST:
        described["places"] = zlib.crc32(tensor.layout.positions(tensor.shape).astype("<i8").tobytes())
    return described


class Observer(Everything):
    def setup(self):
        self.seen = set()

    def run(self, op, inputs, outputs):
        tensors = [*inputs, *outputs]
        call = {"op": described_op(op, inputs[0].dtype), "tensors": [described_tensor(t, tensors) for t in tensors]}
        if isinstance(op, ops.Indexed):
            call["indices"] = inputs[1].numpy().tolist()
        line = json.dumps(call)
        if line not in self.seen:
            self.seen.add(line)
            with Path("calls.jsonl").open("a") as log:
                print(line, file=log)
        super().run(op, inputs, outputs)
