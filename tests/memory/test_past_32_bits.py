import json
from dataclasses import replace
from pathlib import Path

import pytest

from tensor_conformance import Case, TensorSpec, layouts, ops
from tensor_conformance._check import pages
from tensor_conformance._check.trial import Trial
from tensor_conformance._diagnose.shrink import shrink
from tensor_conformance._model.footprint import is_vast_view, largest_tensor, slots_spanned
from tensor_conformance._model.supports import RowInRun
from tensor_conformance.backends.numpy import NumpyBackend
from tensor_conformance.strategies._past_32_bits import sparse_cases
from tensor_conformance.strategies._space import Space
from tensor_conformance.testing import check

from .c_backends import Views

BACKENDS = Path(__file__).with_name("c_backends.py")
EVERYTHING = replace(NumpyBackend.capabilities[0], past_32_bits=True)
FAR_ROW = Case(ops.Clone(), "float32", [TensorSpec([2, 3], layouts.Strided((1 << 32, 1)))])


class Right(NumpyBackend):
    capabilities = (EVERYTHING,)


def cases_of(rows, op="clone"):
    return list(sparse_cases(Space(rows, op, "strided")))


@pytest.fixture(scope="module")
def clones(library):
    return cases_of(Views(library()).capabilities)


def test_only_rows_that_ask_get_such_cases(library):
    rows = Views(library(), past_32_bits=False).capabilities
    assert not rows[0].admits(FAR_ROW) and not cases_of(rows)
    assert RowInRun.of(rows[0], size_limit=1 << 33).without_where().admits(FAR_ROW)


def test_the_right_kernel_conforms(library, clones):
    assert len(clones) == 2 * (2 + 4) * 5  # sides, the limits of both widths, and ways
    check(Views(library()), *clones)


@pytest.mark.parametrize(
    ("macros", "words", "least"),
    [
        ({"READ_OFFSET": "int32_t"}, "read from", 1 << 31),
        ({"READ_OFFSET": "uint32_t", "IN_BYTES": 1}, "read from", 1 << 30),
        ({"WRITE_OFFSET": "int32_t", "IN_BYTES": 1}, "written to", 1 << 29),
        ({"WRITE_OFFSET": "uint32_t"}, "written to", 1 << 32),
    ],
)
def test_each_wrap_is_explained_and_shrinks_to_its_limit(library, clones, macros, words, least):
    backend = Views(library(**macros))
    trial = Trial(backend, backend.capabilities)
    wide = [(case,) for case in clones if case.dtype == "float32"]
    faults = {steps: fault for steps in wide if (fault := trial.run(steps, explained=True).fault)}
    assert len(faults) >= 4
    for fault in faults.values():
        assert "an offset wrapped at 32 bits" in fault.details[0] and words in fault.details[0]
    (small,) = shrink([*faults][-1], lambda steps: bool(trial.run(steps).fault), [], float("inf"))
    assert largest_tensor(small) == 1 and slots_spanned(small) == least + 1


@pytest.mark.parametrize("op", ["scatter", "convert", "copy_offset"])
def test_other_operands_and_dtypes(op):
    row = replace(EVERYTHING, dtypes=["int4", "complex128"], index_dtypes=["int16"])
    cases = cases_of([row], op)
    assert {n for case in cases for n, spec in enumerate(case._tensors) if is_vast_view(case, spec)} >= {0, 1}
    check(Right(), *cases[::5])


def test_a_wrapped_offset_into_an_index_tensor():
    class Wraps(Right):
        def run(self, op, inputs, outputs):
            outputs[0].assign(inputs[0].numpy()[inputs[1].storage[:4]])

    index = TensorSpec([4], layouts.Strided((1,), 1 << 32), dtype="int32")
    with pytest.raises(AssertionError, match=r"wrapped at 32 bits: in1\[0\]"):
        check(Wraps(), Case(ops.Take(0), "float32", [TensorSpec([50]), index]))


@pytest.mark.skipif(not pages.touches_show(), reason="this system hides which pages were touched")
def test_a_stray_write_anywhere_in_a_view():
    class Strays(Right):
        def run(self, op, inputs, outputs):
            super().run(op, inputs, outputs)
            inputs[0].storage[123_456_789] = 1

    with pytest.raises(AssertionError, match=r"out_of_bounds: wrote outside in0, at storage\[123456789\]"):
        check(Strays(), FAR_ROW)


def test_a_failure_is_saved_and_shown(project, library):
    view = {"shape": [2, 3], "layout": {"kind": "strided", "strides": [1 << 31, 1]}}
    case = json.dumps({"op": {"name": "clone"}, "dtype": "float32", "inputs": [view]})
    backend = f"{BACKENDS}:Views,library={library(READ_OFFSET='int32_t')}"
    finished = project.conformance("replay", "-b", backend, "--case", case, "--save", "saved", "--shrink-time", "1")
    assert finished.status == 1 and "were counted in int32" in finished.output, finished.output
    shown = project.conformance("show", "saved", "--npz", "case.npz")
    assert shown.status == 0 and "in a storage of 2,147,483," in shown.output, shown.output
