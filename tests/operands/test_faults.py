"""Each fault is found, shrunk to a case that can be checked by eye, and explained."""

import math
from dataclasses import replace

import numpy as np
import pytest

from tensor_conformance import Backend, Case, Supports, TensorSpec, layouts, ops, strategies
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._check.rounding import Rounding, toward_zero
from tensor_conformance._check.trial import Trial
from tensor_conformance._diagnose.shrink import shrink
from tensor_conformance._formats.case_writer import to_line
from tensor_conformance._model.footprint import elements_held, largest_tensor
from tensor_conformance._model.properties import is_dynamic
from tensor_conformance._model.supports import RELAXATIONS
from tensor_conformance.ops._links import links_of
from tensor_conformance.strategies._sequences import fixed_sequences
from tensor_conformance.strategies._space import Space

from . import faulty


def in_words(steps, fault):
    return "\n".join([*map(str, steps), f"{fault.kind}: {fault.message}", *fault.details]).replace(" buffer(width)", "")


def diagnosed(backend_class, op, candidates=None):
    rows = backend_class.capabilities

    def fault_of(steps, explained=False):
        backend = backend_class()
        backend.setup()
        return Trial(backend, rows).run(steps, explained=explained).fault

    candidates = candidates or zip(strategies.boundaries(rows, op=op), strict=True)
    first, kind = next((steps[: fault.step + 1], fault.kind) for steps in candidates if (fault := fault_of(steps)))

    def fails(steps):
        return getattr(fault_of(steps), "kind", None) == kind

    smallest = shrink(first, fails, rows, math.inf)
    return smallest, in_words(smallest, fault_of(smallest, explained=True))


@pytest.mark.parametrize(
    ("backend", "op", "most_elements", "words"),
    [
        (faulty.ClampsNegative, "take", 2, "were 0 and not -1 (a negative index counts from the end)"),
        (faulty.EightBitIndices, "gather", 257, "as if in1[0] were 0 and not 256 (its low 8 bits)"),
        (faulty.TrustsTheEnds, "index_copy", 5, "in1["),
        (faulty.IgnoresIndexStrides, "scatter", 6, "strided("),
        (faulty.WrapsIndicesInPlace, "take", 1, "input_modified: changed 1 element of in1"),
        (faulty.RollsOneTurnOnly, "roll", 2, "roll(dims=[0], shifts=[-3]) float32: [2]"),
        (faulty.IgnoresMode, "depth_to_space", 8, "depth_to_space(block=2, mode=CRD) float32: [1, 8, 1, 1]"),
        (faulty.IgnoresMode, "space_to_depth", 8, "space_to_depth(block=2, mode=CRD) float32: [1, 2, 2, 2]"),
        (faulty.ReflectsOnce, "pad", 4, "pad(before=[0], after=[2], mode=reflect) float32: [2]"),
        (faulty.ConvertsTransposed, "convert", 4, "out[0,1] should be in0[0,1] and is in0[1,0]"),
        (faulty.CopiesForwards, "copy_offset", 3, "so the source was overwritten before it was read"),
        (faulty.DropsRepeatedInput, "concat", 2, "concat(dim=0) float32: [1], in0 -> [2]"),
        (faulty.CancelsEqualPermutes, "chain", 8, "chain(permute(dims=["),
        (faulty.CancelsPadAndSlice, "chain", 2, "chain(pad(before=["),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_fault_is_found_shrunk_and_explained(backend, op, most_elements, words):
    (case,), text = diagnosed(backend, op)
    assert largest_tensor(case) <= most_elements and len(links_of(case.op)) <= 2 and words in text, text


def test_a_sequence_gives_the_same_shapes_new_indices():
    sequences = fixed_sequences(Space(faulty.CachesIndices.capabilities, "take", None))
    (first, second), text = diagnosed(faulty.CachesIndices, "take", sequences)
    assert first._shapes == second._shapes and largest_tensor(first) == 2 and "(its value in step 1)" in text, text


def test_a_long_chain_shrinks_to_the_two_ops_at_fault():
    turn = ops.Permute((1, 2, 0))
    links = [ops.Flip((1,)), ops.Pad((1, 0, 2), (0, 1, 0), 3), turn, turn, ops.Reshape((8, 8)), ops.Flip((0,))]
    long = Case(ops.Chain(links), "int16", [TensorSpec((3, 3, 2))])
    (case,), text = diagnosed(faulty.CancelsEqualPermutes, "chain", [(long,)])
    assert case == Case(ops.Chain([turn, turn]), "float32", [TensorSpec((2, 2, 2))]), text


@pytest.mark.parametrize(
    ("backend", "dtype", "to", "accepting"),
    [
        (faulty.Truncates, "float32", "bfloat16", ["truncation", "either_neighbour"]),
        (faulty.RoundsTwice, "float64", "float16", ["double_rounding", "either_neighbour"]),
        (faulty.Flushes, "float16", "float32", ["subnormals"]),
        (faulty.Saturates, "float32", "float16", ["saturation"]),
        (faulty.RoundsToInteger, "float32", "int8", ["nearest_integer"]),
        (faulty.ConvertsTransposed, "float32", "float16", []),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_rounding_is_named_and_only_its_relaxations_accept_it(backend, dtype, to, accepting):
    (row,), steps = backend.capabilities, (Case(ops.Convert(to), dtype, [TensorSpec((2, 3))]),)
    outcomes = {name: Trial(backend(), [replace(row, relax=[name])]).run(steps) for name in RELAXATIONS}
    assert {name for name, outcome in outcomes.items() if outcome.status == "passed"} == set(accepting)
    assert all(outcomes[name].relaxed == (name,) for name in accepting)
    fault = Trial(backend(), [replace(row, relax=RELAXATIONS)], strict=True).run(steps, explained=True).fault
    assert f"(the relaxation {accepting[0]!r})" in fault.cause if accepting else not fault.cause


def test_a_dynamic_case_shrinks_to_a_small_allocation_and_never_tries_a_vast_one():
    tried, source = [], TensorSpec((2, 900, 7), allocated=(2, 901, 7))
    case = Case(ops.Reshape((12600, 1, 1)), "int8", [source], output_allocated=[(12614, 1, 1)])

    def fails(steps):
        tried.extend(steps)
        return steps[0].outputs[0].allocated != steps[0].outputs[0].shape

    (smallest,) = shrink((case,), fails, [Supports(layouts=[layouts.Buffer, layouts.Tagged])], math.inf)
    assert elements_held(smallest) == 2 and max(elements_held(case) for case in tried if is_dynamic(case)) <= 1 << 20


def test_a_wrong_rounding_that_equals_the_poison_is_not_taken_for_unwritten():
    steps = (Case(ops.Convert("float4_e2m1fn"), "float32", [TensorSpec((300,))]),)

    class Truncates(faulty.Converting):
        capabilities = (Supports(ops=["convert"], dtypes=["float32", "float4_e2m1fn"]),)

        def converted(self, x, to):
            return Rounding(toward_zero)(x, TYPES[to.name])[0]

    assert Trial(Truncates(), Truncates.capabilities).run(steps).fault.kind == "wrong_value"


def test_nor_is_a_quantized_value_at_the_wrong_end_of_its_range():
    class Overflows(Backend):
        capabilities = (Supports(ops=["quantize"], dtypes=["float32", "int4"]),)

        def run(self, op, inputs, outputs):
            x, scale = (tensor.numpy() for tensor in inputs)
            with np.errstate(all="ignore"):
                rounded = np.where(x / scale >= 2**31, -8, np.clip(np.rint(x / scale), -8, 7))
            outputs[0].assign(rounded.astype(outputs[0].dtype))

    for size in range(50, 60):  # each has other data, and only in some does a value equal its poison throughout
        steps = (Case(ops.Quantize("int4"), "float32", [TensorSpec((size,)), TensorSpec(())]),)
        assert Trial(Overflows(), Overflows.capabilities).run(steps).fault.kind == "wrong_value"


@pytest.mark.slow
def test_a_one_way_conversion_has_run_both_its_dtypes(project):
    source = """
        class Mine(NumpyBackend):
            capabilities = [Supports(ops=["convert"], dtypes=["float32", "int8"], where=lambda c: c.op.to == "int8")]
        """
    assert project.run(source).last_line.startswith("Conforms (")
    assert project.conformance("backends", "--check", "mine.py:Mine").status == 0


def test_a_chain_that_fails_for_one_of_its_ops_is_that_ops_bug(project):
    backend = f"{faulty.__file__}:FlipsNothingAnywhere"
    finished = project.conformance("run", "-b", backend, "--profile", "quick", "--op", "chain", "--shrink-time", "1")
    assert finished.status == 1 and [failure["op"] for failure in finished.failures] == ["flip"], finished.output
    assert "found in a chain, of which this op fails by itself" in finished.output


def test_a_known_failure_names_a_run_of_links(project):
    pair = ops.Chain([ops.Pad((1,), (0,), 1), ops.Slice((0,), (1,), (1,))])
    project.write(
        "pyproject.toml",
        f"""
        [[tool.tensor-conformance.known]]
        backend = "CancelsPadAndSlice"
        kind = "wrong_value"
        reason = "cancels too eagerly"
        when = {{links = {{contains = "pad > slice"}}}}
        witness = '{to_line((Case(pair, "int8", [TensorSpec((1,))]),))}'
        """,
    )
    cut = ops.Slice((0,), (3,), (1,))
    longer = Case(ops.Chain([ops.Flip((0,)), ops.Pad((1,), (0,), 1), cut]), "int8", [TensorSpec((3,))])
    backend = f"{faulty.__file__}:CancelsPadAndSlice"
    finished = project.conformance("replay", "-b", backend, "--case", to_line((longer,)))
    assert not finished.failures and "cancels too eagerly" in finished.output, finished.output
