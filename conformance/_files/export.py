"""A case's data, for people who do not have the suite: as arrays, and as a script that needs only numpy."""

import io
import textwrap
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from tensor_conformance._case import Case
from tensor_conformance._dtypes import NAMES, UNSIGNED, Array, to_bits
from tensor_conformance._engine.call import Call, Plan
from tensor_conformance._errors import BadInput
from tensor_conformance._files.entry import Entry

_MOST_SCRIPT_VALUES = 1 << 20

_SCRIPT = '''"""A tensor data-movement case that needs only numpy. Put your kernel in place of each `kernel` and run it.

Arrays hold each element's bits as unsigned integers, so that NaNs compare too. View them as the real dtype.
"""

import numpy as np


def check(kernel, reference, inputs, destination):
    expected = reference(inputs, destination.copy())
    actual = kernel([x.copy() for x in inputs], destination.copy())
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(np.asarray(got).view(wanted.dtype), wanted, strict=True)
{steps}

print("bit-exact")
'''

_STEP = '''

# {case}
def reference{n}(inputs, out):
    x = inputs[0]
{body}


def kernel{n}(inputs, out):
    """Replace this with your kernel. `out` is the first output as it arrives. Return a list of the outputs."""
    return reference{n}(inputs, out)

'''


def formula(case: Case) -> str:
    """The op in numpy, on bits."""
    arguments = dict(vars(case.op))
    for field in case.op._value_fields:
        if arguments[field] is not None:
            arguments[field] = f"np.{UNSIGNED[case.dtype]}({to_bits(arguments[field], case.dtype):#x})"
    return case.op._formula.format(**arguments)


def _calls(entry: Entry) -> Iterator[Call]:
    for step, case in enumerate(entry.example()):
        plan = Plan(case, step)
        yield from (Call(plan, number) for number in range(plan.data.passes))


def to_npz(entry: Entry) -> bytes:
    """Arrays named like `step0_call1_in0`, with `_storage` for physical order and `_expected` for results."""
    arrays: dict[str, Any] = {}
    for call in _calls(entry):
        plan, prefix = call.plan, f"step{call.plan.step}_call{call.number}"
        # The format has no name for bfloat16, which stays as uint16 bits.
        dtype = call.before.dtype if NAMES[plan.case.dtype] == "bfloat16" else plan.case.dtype
        for region in plan.regions:
            arrays[f"{prefix}_{region.name}"] = region.read(call.before).copy().view(dtype)
            arrays[f"{prefix}_{region.name}_storage"] = region.storage(call.before).view(dtype)
        for region, expected in zip(plan.outputs, call.expected, strict=True):
            region.write(call.memory, expected)
            arrays[f"{prefix}_{region.name}_expected"] = expected.view(dtype)
            arrays[f"{prefix}_{region.name}_expected_storage"] = region.storage(call.memory).view(dtype)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def to_script(entry: Entry) -> str:
    if sum(prod(spec.shape) for case in entry.example() for spec in case._tensors) > _MOST_SCRIPT_VALUES:
        raise BadInput(f"{entry.origin}: a script holds at most {_MOST_SCRIPT_VALUES:,} elements; use --npz")
    parts = []
    for call in _calls(entry):
        plan, case = call.plan, call.plan.case
        n = plan.step + 1 if len(entry.steps) > 1 else ""
        if call.number == 0:
            parts.append(_STEP.format(case=case, n=n, body=textwrap.indent(_body(case), "    ")))
        arrays = [_literal(region.read(call.before)) for region in (*plan.inputs, plan.outputs[0])]
        inputs = "".join(f"        {array},\n" for array in arrays[:-1])
        parts.append(f"\ncheck(\n    kernel{n},\n    reference{n},\n    [\n{inputs}    ],\n    {arrays[-1]},\n)")
    return _SCRIPT.format(steps="".join(parts))


def _body(case: Case) -> str:
    written = case.op._written()
    if written is not ...:
        box = "".join(f"{cut.start}:{cut.stop}, " for cut in written[:-1])
        return f"out[{box}...] = {formula(case)}\nreturn [out]"
    return f"result = {formula(case)}\nreturn result if isinstance(result, list) else [np.asarray(result)]"


def _literal(bits: Array) -> str:
    values = textwrap.fill(", ".join(map(hex, bits.ravel().tolist())), 100, subsequent_indent=" " * 12)
    return f"np.array([{values}], np.{bits.dtype}).reshape({bits.shape})"
