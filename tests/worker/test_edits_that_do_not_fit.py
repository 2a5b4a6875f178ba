"""Shrinking, triggers and fuzzing edit cases, and someone's op need not take every edit."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import strategies as st

from tensor_conformance import Backend, Case, Supports, TensorSpec, ops
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._diagnose.investigator import Investigator
from tensor_conformance._host.worker.in_process import InProcessWorker
from tensor_conformance._host.worker.target import parse


@dataclass(frozen=True)
class Rows(ops.Op):
    """It has no output for an empty first dim."""

    name = "rows"

    @classmethod
    def arguments(cls, shape):
        return st.just(cls()) if shape and 2 <= shape[0] <= 4 else st.nothing()

    def reference(self, inputs):
        return [row[...] for row in map(np.asarray, inputs[0])]


@dataclass(frozen=True)
class Chunks(ops.Op):
    """Its shapes divide by its argument, and only its reference minds a count of 1."""

    name, takes_any_arguments = "chunks", True
    count: int

    @classmethod
    def arguments(cls, shape):
        return st.just(cls(2)) if shape and shape[0] and shape[0] % 2 == 0 else st.nothing()

    def infer_shapes(self, shapes):
        if not shapes[0] or shapes[0][0] % self.count or self.count < 0:
            raise ValueError("it does not divide")
        return [(shapes[0][0] // self.count, *shapes[0][1:])] * self.count

    def reference(self, inputs):
        assert self.count > 1
        return np.split(inputs[0], self.count)


class ForgetsLastOutput(Backend):
    capabilities = (Supports(ops=[Rows, Chunks], dtypes=["int32"], max_rank=2),)

    def run(self, op, inputs, outputs):
        for output, result in zip(outputs[:-1], op.reference([inputs[0].numpy()]), strict=False):
            output.assign(result)


@pytest.mark.parametrize("op", [Rows(), Chunks(2)])
def test_a_diagnosis_goes_round_them(op):
    worker = InProcessWorker(parse("numpy"), backend_class=ForgetsLastOutput)
    steps = (Case(op, "int32", [TensorSpec([4, 5])]),)
    failure = Investigator(worker, [], math.inf).investigate(steps, worker.run(steps).fault)
    assert failure.steps[0].inputs[0].shape == (2,) and failure.trigger.failures > 10


def test_a_case_that_is_no_edit_is_still_refused():
    worker = InProcessWorker(parse("numpy"), backend_class=ForgetsLastOutput)
    with pytest.raises(BadInput, match="its reference raised AssertionError"):
        worker.run((Case(Chunks(1), "int32", [TensorSpec([4])]),))
