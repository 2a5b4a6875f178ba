"""The fault sets keep up with the code that they patch."""

import ast

import pytest

from benchmarks.faults.catalog import BrokenFault, Patch, elements, load_faults
from benchmarks.faults.planting import PACKAGE, patched_texts
from tensor_conformance._formats.case_reader import read_line

FAULTS = load_faults()
every_fault = pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)


@every_fault
def test_the_patch_applies_once_to_a_backend_or_a_shader(fault, clean):
    texts = patched_texts(fault, clean / PACKAGE)
    assert texts
    for file, text in texts.items():
        assert file.relative_to(clean / PACKAGE).parts[0] in ("backends", "shaders")
        assert text != file.read_text()
        if file.suffix == ".py":
            ast.parse(text)


@every_fault
def test_witness_and_control_are_different_cases_of_the_faults_op(fault):
    witness, control = (read_line(entry, fault.name, "case") for entry in (fault.witness, fault.control))
    assert witness.example() != control.example()
    assert not witness.is_portable
    assert witness.steps[-1].op.name == control.steps[-1].op.name
    assert witness.steps[-1].op.name in fault.ops


def test_names_are_unique():
    names = [fault.name for fault in FAULTS]
    assert len(set(names)) == len(names)


@pytest.mark.parametrize(("text", "count"), [("b", 0), ("a a", 2)])
def test_a_patch_that_does_not_apply_exactly_once_is_an_error(text, count):
    with pytest.raises(BrokenFault, match=f"{count} times"):
        Patch("file.py", "a", "c").applied_to(text)


def test_size_counts_inputs_and_outputs_of_every_step():
    step = '{"op": {"name": "select", "dim": 0, "index": 0}, "dtype": "int8", "inputs": [{"shape": [2, 3]}]}'
    assert elements(step) == 9
    assert elements(f'{{"sequence": [{step}, {step}]}}') == 18
