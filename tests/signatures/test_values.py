"""The rules for listed values: whatever one makes is right, by a definition that is written again here."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tensor_conformance import Index, Mask, Offsets
from tensor_conformance._basics.choices import Fixed

SHAPES = st.lists(st.integers(0, 5), max_size=2).map(tuple)


@st.composite
def indices(draw):
    shape, unique, negative = draw(SHAPES), draw(st.booleans()), draw(st.booleans())
    dtype, count = np.dtype(draw(st.sampled_from(["int8", "int32", "int64"]))), int(np.prod(shape))
    least = count if unique else min(count, 1)
    below = least + draw(st.sampled_from([0, 1, 5, 300, 1 << 40]))
    skip = draw(st.sampled_from([None, -1, *[below] * (below < 100)]))
    below = below if skip != -1 else draw(st.sampled_from([below, 0, 2]))

    def is_right(values):
        live = [value for value in values.ravel().tolist() if value != skip]
        in_range = all((-below if negative else 0) <= value < below for value in live)
        return in_range and (not unique or len({value % below for value in live}) == len(live))

    return Index("", below, unique, skip, negative).rule(shape, dtype, {}), is_right


@st.composite
def offsets(draw):
    runs, longest = draw(st.integers(0, 6)), draw(st.integers(0, 9))
    shape, total = (*draw(SHAPES)[:1], runs + 1), draw(st.integers(0, runs * longest))

    def is_right(values):
        lengths = np.diff(values)
        has_ends = (values[..., 0] == 0).all() and (values[..., -1] == total).all()
        return has_ends and ((lengths >= 0) & (lengths <= longest)).all()

    return Offsets("", total, longest).rule(shape, np.dtype("int32"), {}), is_right


MASKS = SHAPES.map(lambda shape: (Mask("").rule(shape, np.dtype(bool), {}), lambda values: set(values.flat) <= {0, 1}))
each_kind = pytest.mark.parametrize("rules", [indices(), offsets(), MASKS], ids=["Index", "Offsets", "Mask"])


@each_kind
@given(data=st.data(), seed=st.integers(0, 1 << 30), raw=st.booleans())
def test_what_a_rule_makes_is_right(rules, data, seed, raw):
    rule, is_right = data.draw(rules)
    for values in rule.drawn(Fixed(seed), raw), rule.fixed(seed, raw):
        assert values.shape == rule.shape and is_right(values) and (values.astype(rule.dtype) == values).all()
        assert is_right(rule.mirrored(values)) and is_right(rule.from_the_start(values))
        assert (rule.fitted(values) == values).all()


@each_kind
@given(data=st.data())
def test_any_values_are_judged_and_made_right(rules, data):
    rule, is_right = data.draw(rules)
    values = data.draw(arrays(np.int64, rule.shape, elements=st.integers(-3, 9)))
    assert is_right(rule.fitted(values))
    if is_right(values):
        rule.check(values)
    else:
        with pytest.raises(ValueError):
            rule.check(values)


def drawn_from(rule):
    return [rule.drawn(Fixed(seed), True) for seed in range(100)]


def test_masks_are_empty_full_sparse_and_dense():
    counts = {int(flags.sum()) for flags in drawn_from(Mask("").rule((10, 10), np.dtype(bool), {}))}
    assert {0, 100} <= counts and counts & {*range(2, 20)} and counts & {*range(80, 100)}


def test_skips_come_any_number_of_times():
    rule = Index("", 50, unique=True, skip=-1).rule((4,), np.dtype("int32"), {})
    assert {int((values == -1).sum()) for values in drawn_from(rule)} == {0, 1, 2, 3, 4}


def test_each_run_is_empty_in_some_offsets_and_the_longest_in_others():
    lengths = np.diff(drawn_from(Offsets("", 12, 6).rule((5,), np.dtype("int32"), {})))
    assert (lengths == 0).any(0).all() and (lengths == 6).any(0).all()
