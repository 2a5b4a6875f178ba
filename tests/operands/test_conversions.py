"""The data of conversions, and the exact arithmetic behind it."""

import struct
from itertools import permutations

import numpy as np
import pytest

from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._check.conversion_data import alphabet_for, specials_for
from tensor_conformance._check.rounding import Rounding, away_from_zero, ties_away, toward_zero
from tensor_conformance.ops.convert import converted

FLOAT16, FLOAT32, FLOAT64 = (TYPES[name] for name in ("float16", "float32", "float64"))


def specials(*names):
    types = tuple(TYPES[name] for name in names)
    return specials_for(types).view(types[0].dtype).tolist()


def test_exact_rounding_agrees_with_pythons_own_half_floats():
    numbers = [n for n in specials("float64", "float16") if abs(n) < 65520]
    numbers += np.ldexp(np.random.default_rng(0).uniform(-1, 1, 200), np.arange(200) % 42 - 26).tolist()
    assert Rounding()(np.array(numbers), FLOAT16)[0].tobytes() == struct.pack(f"{len(numbers)}e", *numbers)


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [
        (Rounding(), [2048, 2052, -2048, np.inf]),
        (Rounding(toward_zero, keeps_finite=True), [2048, 2050, -2048, 65504]),
        (Rounding(ties_away), [2050, 2052, -2048, np.inf]),
        (Rounding(away_from_zero), [2050, 2052, -2050, np.inf]),
    ],
)
def test_the_other_ways_to_round(rounding, expected):
    assert rounding(np.array([2049, 2051, -2048.5, 1e6]), FLOAT16)[0].tolist() == expected


def test_positions_stay_apart_and_exact_between_any_two_dtypes():
    for source, to in permutations(TYPES.values(), 2):
        alphabet = alphabet_for((source, to))
        digits = np.unique(np.linspace(0, (1 << alphabet.bits) - 1, 300).astype(np.uint32))
        values = alphabet.values(digits).view(source.dtype)
        results = converted(values, to)
        share_only_one = {source.name, to.name} in ({"float8_e8m0fnu", "bool"}, {"float8_e8m0fnu", "int2"})
        assert len(np.unique(to.bits_of(results))) == (1 if share_only_one else len(digits)), (source.name, to.name)
        assert (source.bits_of(converted(results, source)) == source.bits_of(values)).all(), (source.name, to.name)


def test_the_special_values_of_a_narrowing():
    found, step = set(specials("float32", "float16")), 2.0**-23
    down, up = 1 + 2.0**-11, 1 + 3 * 2.0**-11
    assert {down, up, -down, -up, down + step, down - step, up + step, up - step} <= found
    assert {65504, 65520, 65520 - 2.0**-8, 98304, float(np.finfo("f4").max), np.inf} <= found
    assert {2.0**-24, 2.0**-25, 2.0**-14, 2.0**-149} <= found
    assert any(np.isnan(number) for number in found)


def test_no_value_is_used_on_which_astype_rounds_twice():
    just_past_a_tie = 1 + 2.0**-8 + 2.0**-52
    is_rounded_twice = converted(np.array(just_past_a_tie), TYPES["bfloat16"]) == 1
    assert (just_past_a_tie in specials("float64", "bfloat16")) != is_rounded_twice
