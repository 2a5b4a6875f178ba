"""Ops, layouts and cases that differ are never taken for the same, whatever their classes say."""

import pickle
from dataclasses import dataclass, field
from itertools import combinations
from math import prod

import numpy as np
import pytest
from hypothesis import strategies as st

from tensor_conformance import Case, CompiledBackend, Supports, TensorSpec, layouts, ops
from tensor_conformance._check.trial import Trial

NANS = list(np.array([0x7FC00000, 0x7FC00001, 0xFFC00000], np.uint32).view(np.float32))


@dataclass(frozen=True)
class Append(ops.Op):
    name = "append"
    value_fields = ("value",)
    value: float = 1.0
    flags: tuple[tuple[int | bool, ...], ...] = ()
    hint: int = field(default=0, compare=False)

    @classmethod
    def arguments(cls, shape):
        return st.just(cls()) if len(shape) == 1 else st.nothing()

    def infer_shapes(self, shapes):
        return [(shapes[0][0] + 1,)]

    def reference(self, inputs):
        return [np.append(inputs[0], np.array(self.value).astype(inputs[0].dtype))]


@dataclass(frozen=True)
class AllAlike(Append):
    def __eq__(self, other):
        return True


@dataclass(frozen=True)
class Shifted(layouts.Layout):
    kind = "shifted"
    by: int | bool | str = 0

    def storage_size(self, shape):
        return prod(shape) + int(self.by)

    def positions(self, shape):
        return np.arange(prod(shape)).reshape(shape) + int(self.by)

    def variant_name(self):
        return "any"

    def __eq__(self, other):
        return True


def variants(cls):
    return [
        *(cls(value) for value in (0.0, -0.0, 1.0, *NANS)),
        *(cls(flags=((flag,),)) for flag in (1, True)),
        cls(hint=1),
    ]


def case_of(op, layout=None):
    return Case(op, "float32", [TensorSpec((3,), layout)])


@pytest.mark.parametrize(
    "cases",
    [
        [case_of(op) for op in variants(Append)],
        [case_of(op) for op in variants(AllAlike)],
        [case_of(ops.Chain([ops.Clone(), op])) for op in variants(AllAlike)],
        [case_of(ops.Clone(), Shifted(by)) for by in (0, 1, True, "1")],
    ],
    ids=["the decorator's __eq__", "its own __eq__", "in a chain", "layouts"],
)
def test_cases_that_differ_have_their_own_keys_and_copies_share_them(cases):
    assert all(first != second for first, second in combinations(cases, 2))
    assert len({case._digest for case in cases}) == len(cases)
    copies = pickle.loads(pickle.dumps(cases))
    assert copies == cases and len({*cases, *copies}) == len(cases)


def test_two_classes_of_one_name_are_two_ops():
    assert Append() != AllAlike() and AllAlike() != Append()


def test_a_pad_value_is_the_same_however_it_is_written():
    assert len({case_of(Append(value)) for value in (1, 1.0, True, np.float32(1))}) == 1


def test_a_tensor_of_float64_is_not_one_of_the_cases_dtype():
    assert TensorSpec((2,), dtype="float64") != TensorSpec((2,))


def test_each_case_gets_its_own_compiled_program():
    class Appends(CompiledBackend):
        capabilities = (Supports(ops=[Append], dtypes=["float32"]),)

        def compile(self, cases):
            return [lambda i, o, op=case.op: o[0].assign(op.reference([i[0].numpy()])[0]) for case in cases]

    steps = tuple(map(case_of, variants(Append)))
    assert Trial(Appends(), Appends.capabilities).run(steps).status == "passed"
