"""`show --script`: a case as a script with a blank for a kernel, for people who do not have the suite."""

import textwrap
from collections.abc import Iterator, Sequence
from math import prod

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.text import one_line
from tensor_conformance._check.call import Call
from tensor_conformance._check.plan import Region
from tensor_conformance._formats.entry import Entry
from tensor_conformance._formats.export import calls_of
from tensor_conformance._host.native.code import returns_a_list, variable_for
from tensor_conformance._host.native.literals import bits_literal, dtype_literal, literal
from tensor_conformance._model.case import Case
from tensor_conformance._model.properties import as_declared
from tensor_conformance._report.scripts.expected import MOST_LISTED, expected_lines, has_formula, leeway, recorded

_SCRIPT = '''"""A data-movement case that needs only {needs}. Put your kernel in place of each `kernel` and run it.

Arrays of data hold each element's bits as unsigned integers, so that NaNs compare too. View them as the real dtype.
"""

from copy import deepcopy

{imports}


def check(kernel, reference, inputs, out, any_nan_in=None, left=None):
    """By output, `any_nan_in` has its dtype if a NaN may be any NaN, and `left` the elements that may hold anything."""
    expected = reference(inputs, deepcopy(out))
    actual = kernel(*deepcopy((inputs, out)))  # an array that is given twice stays one array
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if wanted is None:  # an optional output that this case lacks
            continue
        got = np.asarray(got).view(wanted.dtype)
        if dtype := (any_nan_in or {{}}).get(number):
            got = np.where(np.isnan(got.view(dtype)) & np.isnan(wanted.view(dtype)), wanted, got)
        if number in (left or {{}}):
            got = np.where(left[number], wanted, got)
        np.testing.assert_array_equal(got, wanted, strict=True)
{steps}

print("bit-exact")
'''

_STEP = '''

# {case}
def reference{n}(inputs, out):
{body}


def kernel{n}(inputs, out):
    """Replace this with your kernel. {out}. Return a list of the outputs."""
    return reference{n}(inputs, out)

'''
_RECORDED = '''"""The op's own reference is not here. These are its results for the call in hand."""
return recorded'''


def to_script(entry: Entry) -> str:
    cases = entry.example()
    if sum(prod(spec.shape) for case in cases for spec in case._tensors) > MOST_LISTED:
        raise BadInput(f"{entry.origin}: a script holds at most {MOST_LISTED:,} elements; use --npz")
    parts = []
    for call in calls_of(entry):
        case, n = call.plan.case, call.plan.step + 1 if len(cases) > 1 else ""
        if call.number == 0:
            out = "has each output" if case.op._names_its_operands else "is the first output"
            body = textwrap.indent(_reference(case), "    ")
            parts.append(_STEP.format(case=one_line(str(case)), n=n, body=body, out=f"`out` {out} as it arrives"))
        parts.append("\n".join(["", *_arrays(call), _check(call, f"kernel{n}, reference{n}"), ""]))
    steps = "".join(parts)
    if "ml_dtypes." in steps:
        return _SCRIPT.format(needs="numpy and ml_dtypes", imports="import ml_dtypes\nimport numpy as np", steps=steps)
    return _SCRIPT.format(needs="numpy", imports="import numpy as np", steps=steps)


def _reference(case: Case) -> str:
    if not has_formula(case, on_bits=True):
        return _RECORDED
    inputs = ["x", *(f"inputs[{position}]" for position in range(1, len(case.inputs)))]
    result = "expected" if returns_a_list(case) else "[expected]"
    return "\n".join(["x = inputs[0]", *expected_lines(case, inputs, "out", on_bits=True), f"return {result}"])


def _arrays(call: Call) -> Iterator[str]:
    plan, case = call.plan, call.plan.case
    for region in plan.regions if case.op._names_its_operands else (*plan.inputs, plan.outputs[0]):
        bits = region.bits(call.before)
        if region.spec.same_as is not None:
            array = _name(plan.inputs[region.spec.same_as])
        else:
            array = literal(bits.view(region.type.dtype)) if region.role.is_listed else bits_literal(bits)
        yield f"{_name(region)} = {array}"
    if not has_formula(case, on_bits=True):
        _, results = as_declared(case, list(map(_name, plan.inputs)), recorded(call, on_bits=True))
        yield f"recorded = {_listed(results)}"


def _check(call: Call, functions: str) -> str:
    plan, case = call.plan, call.plan.case
    inputs, outputs = as_declared(case, list(map(_name, plan.inputs)), list(map(_name, plan.outputs)))
    arguments = [functions, _listed(inputs), _listed(outputs) if case.op._names_its_operands else outputs[0]]
    any_nan_in, left = [], []
    for position, region in enumerate(plan.outputs):
        number, (is_left, takes_any_nan) = outputs.index(_name(region)), leeway(call, position)
        if takes_any_nan:
            any_nan_in.append(f"{number}: {dtype_literal(region.type.dtype)}")
        if is_left is not None:
            left.append(f"{number}: {literal(is_left)}")
    for keyword, entries in ("any_nan_in", any_nan_in), ("left", left):
        if entries:
            arguments.append(f"{keyword}={{{', '.join(entries)}}}")
    return f"check({', '.join(arguments)})"


def _name(region: Region) -> str:
    return variable_for(region.name)


def _listed(sources: Sequence[str | None]) -> str:
    return f"[{', '.join(map(str, sources))}]"
