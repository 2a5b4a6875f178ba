"""The references against ONNX's own evaluator, bit for bit, on the data that a backend gets.

The evaluator is numpy too, so this checks what each op and argument means, and not numpy's arithmetic.
It drops the fraction in a cast to a 4-bit integer, as the suite does, though ONNX's page on those types says to round.
"""

from collections import Counter
from dataclasses import replace
from itertools import islice, pairwise
from zlib import crc32

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from tensor_conformance import Case, Supports, TensorSpec, ops
from tensor_conformance._basics.choices import Fixed
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.sizes import EMPTY, SMALL
from tensor_conformance._check.call import Call
from tensor_conformance._check.plan import Plan
from tensor_conformance._check.rounding import Rounding, results_by
from tensor_conformance._check.value_changes import excused
from tensor_conformance._host.models.draft import Place
from tensor_conformance._model.properties import converted_types, has_empty_tensor, writes_something
from tensor_conformance.backends.onnx import OnnxBackend
from tensor_conformance.backends.onnx._lowering import CRD_OPSET, Lowering
from tensor_conformance.backends.onnxruntime import _is_taken
from tensor_conformance.ops._links import links_of
from tensor_conformance.strategies._programs import series
from tensor_conformance.strategies._space import Space
from tensor_conformance.testing import check


def evaluator_can(case):
    """It cannot reflect an empty tensor, even by nothing, nor cast between some of the narrow types.

    It resizes by weighted sums in float64. ONNX has no ReduceMax of 16-bit integers.
    """
    links = links_of(case.op)
    reflects_nothing = has_empty_tensor(case) and any(link.form_name() == "reflect" for link in links)
    dtypes = pairwise(element.dtype for element in (case._type, *converted_types(case)))
    resizes = any(isinstance(link, ops.Resize) for link in links)
    if resizes and not all(dtype.kind in "iu" and dtype.itemsize < 8 for dtype in case.dataflow.dtypes):
        return False
    flow = case.dataflow
    if any(isinstance(node.op, ops.ReduceMax) and flow.dtypes[node.inputs[0]] in ("i2", "u2") for node in flow.nodes):
        return False
    return _is_taken(case) and not reflects_nothing and all(np.can_cast(*pair, "unsafe") for pair in dtypes)


# ONNX has no "symmetric" pad, and no Cast of complex numbers.
ROW = Supports(
    ops=[*ops._BUILT_IN, "add", "multiply", "reduce_max"],
    dtypes=[name for name, element in TYPES.items() if element.category != "complex"],
    pad_modes=["constant", "reflect", "edge", "wrap"],
    aliasing=["inputs", "overlap"],
    where=evaluator_can,
    knobs={"spelling": ["full", "short", "fed", "dynamic"]},
)
DRAWS, LEAST = 30, 12  # for each op or mode: the cases to draw, and the fewest compared that must write something
ALL_SPECIALS = 67  # elements: one pass then holds every special value of a conversion
MODES = {
    "pad": ROW.pad_modes,
    "pad_or_crop": ROW.pad_modes,
    "depth_to_space": ("DCR", "CRD"),
    "space_to_depth": ("DCR", "CRD"),
}


class Expand(OpRun):
    """The evaluator's own multiplies by ones, which quiets signalling NaNs. Here it only picks the elements."""

    def _run(self, x, shape):
        places = np.arange(x.size).reshape(x.shape) * np.ones(shape, np.int64)
        return (np.asarray(x.ravel()[places]),)


def compare(case):
    plan = Plan(case, 0)
    lowering = Lowering(None, CRD_OPSET)
    lowering.add(case)
    evaluator = ReferenceEvaluator(lowering.model(), new_ops=[Expand])
    relaxations = ["nan_payload"] if plan.converts else []
    specials = [] if isinstance(case.op, ops.Quantize) else range(plan.data.position_passes, plan.data.passes)
    for number in [0, *specials]:  # it quantizes through int32, which the special values overflow
        call = Call(plan, number)
        arrays = [region.bits(call.before).view(region.type.dtype) for region in plan.regions]
        feeds = {x.name: arrays[feed.position] if isinstance(feed, Place) else feed for x, _, feed in lowering.inputs}
        with np.errstate(all="ignore"):
            results = evaluator.run(None, feeds)
        for result, expected, region in zip(results, call.expected, plan.outputs, strict=True):
            assert (result.shape, result.dtype) == (region.spec.shape, region.type.dtype), str(case)
            right = [expected]
            if TYPES["float8_e8m0fnu"] in converted_types(case):  # to which ONNX rounds up, and numpy to the nearest
                right = map(region.type.bits_of, results_by(Rounding(), case.op, arrays[0]))
            masks = [excused(relaxations, one, region.type.bits_of(result), region.type)[0] for one in right]
            assert np.any(masks, axis=0).all(), str(case)


def drawn(op, count):
    space, choices = Space([ROW], op, None), Fixed(crc32(op.encode()))
    cases = (space.draw(choices, EMPTY if number % 10 == 0 else SMALL) for number in range(count))
    return [case for case in dict.fromkeys(cases) if case and space.admits(case)]


@pytest.mark.parametrize("op", [op for op in ops._BUILT_IN if op != "chain"])
def test_each_op_and_mode_agrees(op):
    modes = MODES.get(op, [None])
    cases = drawn(op, DRAWS * len(modes) * (3 if op in ("pad", "pad_or_crop", "resize") else 1))  # `where` drops most
    for case in cases:
        compare(case)
    compared = Counter(getattr(case.op, "mode", None) for case in cases if writes_something(case))
    assert min(compared[mode] for mode in modes) >= LEAST, compared


def test_chains_agree():
    cases = drawn("chain", 6 * DRAWS)
    for case in cases:
        compare(case)
    compared = Counter(link.name for case in cases if writes_something(case) for link in case.op.ops)
    assert len(compared) >= 15 and min(compared.values()) >= 3, compared


@pytest.mark.parametrize("source", ROW.dtypes)
def test_every_conversion_agrees_on_its_special_values(source):
    cases = [Case(ops.Convert(to), source, [TensorSpec((ALL_SPECIALS,))]) for to in ROW.dtypes]
    for case in filter(evaluator_can, cases):
        compare(case)


class Evaluator(OnnxBackend):
    """It takes only what ONNX's checker does."""

    capabilities = (
        replace(
            ROW,
            dtypes=["int8", "float32"],
            relax=["nan_payload"],
            pad_modes=["constant", "edge"],
            constants=True,
            symbolic_shapes=True,
        ),
    )

    def load(self, model):
        onnx.checker.check_model(model, full_check=True)
        evaluator = ReferenceEvaluator(model)
        return lambda arrays: evaluator.run(None, dict(zip(evaluator.input_names, arrays, strict=True)))


@pytest.mark.parametrize(
    "op", [op for op in ops._BUILT_IN if "quantize" not in op and op not in ("bitcast", "mixed_concat")]
)
def test_one_model_is_right_at_a_series_of_sizes(op):
    space, choices = Space(Evaluator.capabilities, op, None), Fixed(0)
    cases = (space.draw(choices, SMALL) for _ in range(10 * DRAWS))
    symbolic = list(islice((case for case in cases if case and case._sizes and space.admits(case)), 3))
    assert symbolic
    for case in symbolic:
        check(Evaluator(), *series(case, space.admits))
