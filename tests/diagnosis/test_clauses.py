"""The learner works on tables of numbers. What it says must mean the same as an expression, wherever it is pasted."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from tensor_conformance import Case, In, Index, InOut, Supports, TensorSpec, layouts, ops, signature
from tensor_conformance._diagnose.clauses import Clauses
from tensor_conformance._diagnose.condition import Condition
from tensor_conformance._diagnose.history import OF_EARLIER_STEPS
from tensor_conformance._diagnose.measuring import Measures
from tensor_conformance._diagnose.neighbours import neighbours_in_words
from tensor_conformance._diagnose.seen import Seen
from tensor_conformance._diagnose.terms import terms_for
from tests.diagnosis.predicates import drawn

VIEWS = [layouts.Buffer(), layouts.Strided]


@signature(key=In("T D", strided="T"), slots=Index("T", below="S", unique=True, skip=-1), cache=InOut("S D"))
def write_rows(key, slots, cache):
    cache[slots[slots >= 0]] = key[slots >= 0]


ROWS = [
    *(Supports(ops=[op], layouts=VIEWS) for op in ("permute", "slice", "concat", "split", "gather", "roll", "expand")),
    Supports(ops=["pad"], layouts=[layouts.Texture, layouts.Tagged], knobs={"block": [64, None]}),
    Supports(ops=["copy_offset"], layouts=[layouts.RowMajor, layouts.Tiled], sharded=True, aliasing=["overlap"]),
    Supports(ops=["chain", "flip", "unsqueeze"]),
    Supports(ops=["convert"]),
    Supports(ops=[write_rows]),
]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: next(iter(row._op_types)))
def test_a_clause_holds_for_just_the_cases_that_it_was_learned_for_and_is_a_where(row):
    cases = [Seen((case,)) for case in islice(drawn(row, 30), 24)]
    measures = list(map(Measures, terms_for(cases[0], [row])))
    place = np.arange(len(cases))
    source = Clauses(measures, cases, failing=place < 3, anchors=place < 0)
    usual, further = source.usual(), source.against(place >= 3)
    assert len(usual) > 200 and len(further) > 5
    for clause in usual[:: len(usual) // 200] + further:
        when = Condition(clause.text)
        assert [when.holds(seen.names) for seen in cases] == clause.members.tolist(), when
        assert when.length == clause.length
    for each in measures:
        loop = f" for {each.terms.variable} in {each.terms.items}" if each.terms.items else ""
        usable = [text for n, text in enumerate(each.texts) if each.sorts[n] and text not in OF_EARLIER_STEPS]
        for start in range(0, len(usable), 20):
            replace(row, where=f"any(({', '.join(usable[start : start + 20])},){loop})")  # raises for an unknown name


def test_a_misspelt_name_of_an_op_is_refused():
    with pytest.raises(ValueError, match=r"unknown name 'peices'.*pieces"):
        Supports(ops=["concat"], where="max(peices) > 2")
    with pytest.raises(ValueError, match="unknown attribute 'memory'"):
        Supports(ops=["concat"], where="in0.memory == 'l1'")


def test_neighbours_are_the_nearest_passes_by_what_differs():
    def flip(shape, dtype="int8", dims=(0,)):
        return Seen((Case(ops.Flip(dims), dtype, [TensorSpec(shape)]),))

    passes = [flip([100, 5]), flip([128, 5]), flip([130, 8]), flip([129, 6])]
    assert neighbours_in_words(flip([130, 5]), passes) == "fails at [130,5]; passes at [128,5] and [130,8]"
    assert neighbours_in_words(flip([2, 2]), [flip([2, 2], "int16"), flip([2, 2], dims=[1])]) == (
        "fails at dims=[0] dtype=int8; passes at dims=[1], and at dtype=int16"
    )
    assert neighbours_in_words(flip([2, 2]), []) == ""


def test_a_neighbour_may_have_any_pad_value():
    def pad(dtype, value):
        return Seen((Case(ops.Pad([0], [1], value), dtype, [TensorSpec([2])]),))

    words = neighbours_in_words(pad("int64", 2**63 - 1), [pad("bfloat16", float("nan"))])
    assert words.endswith("passes at value=nan dtype=bfloat16")


def test_a_trait_that_no_expression_can_name_is_left_out():
    class Odd(ops.Clone):
        def traits(self, shapes):
            return {"two words": 1, "lambda": 2, "plain": 3}

    measures = Measures(terms_for(Seen((Case(Odd(), "int8", [TensorSpec([2])]),)), [Supports(ops=[Odd])])[0])
    assert "plain" in measures.texts and "lambda" not in measures.texts
