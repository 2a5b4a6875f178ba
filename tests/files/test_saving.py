"""`save_cases` and `load_cases`."""

import pytest
from hypothesis import given

from tensor_conformance import (
    Case,
    In,
    Out,
    Supports,
    TensorSpec,
    layouts,
    load_cases,
    ops,
    save_cases,
    signature,
    strategies,
)


@signature(x=In("M N", strided="M"), y=Out("N M"))
def turn(x, y):
    y[...] = x.T


ROW = Supports(
    ops=[turn, "pad", "take", "split"], layouts=[layouts.Buffer(), layouts.Strided], knobs={"block": [8, 16]}
)
CLONE = Case(ops.Clone(), "int8", [TensorSpec([2])])


@given(case=strategies.cases([ROW]))
def test_what_is_saved_is_loaded(tmp_path_factory, case):
    file = tmp_path_factory.getbasetemp() / "saved.json"
    save_cases(file, [case, [case, CLONE]], note="why")
    assert load_cases(file, own=[turn]) == [case, (case, CLONE)]


def test_mistakes_are_named(tmp_path):
    file = tmp_path / "turn.json"
    save_cases(str(file), [Case(turn(M=2, N=3), "int8", [TensorSpec([2, 3])])])
    with pytest.raises(ValueError, match=r"unknown op 'turn'.*list it in `own`"):
        load_cases(file)
    with pytest.raises(TypeError, match="neither a Case nor a sequence"):
        save_cases(file, [ops.Clone()])
    file.write_text("notes")
    with pytest.raises(OSError, match="is not a case file, so it is not overwritten"):
        save_cases(file, [CLONE])
    assert file.read_text() == "notes"


def test_one_case_needs_no_list_and_a_name_that_a_corpus_would_pass_over_is_refused(tmp_path):
    save_cases(tmp_path / "one.json", CLONE)
    assert load_cases(tmp_path) == [CLONE]
    with pytest.raises(ValueError, match=r"must end in \.json"):
        save_cases(tmp_path / "one", CLONE)
    with pytest.raises(TypeError, match=r"own=\[turn\]"):
        load_cases(tmp_path, own=turn)
