"""A case's data, for people who do not have the suite: as arrays, and as a script that needs only numpy."""

import io
import textwrap
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from tensor_conformance._case import Case
from tensor_conformance._dtypes import Array, as_integer, pack_nibbles
from tensor_conformance._engine.call import Call, Plan
from tensor_conformance._engine.places import CONSTANT, KEPT, Places
from tensor_conformance._errors import BadInput
from tensor_conformance._fields import fields_of
from tensor_conformance._files.entry import Entry
from tensor_conformance._vocabulary import BUILT_IN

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
    """The op in numpy, on bits. Empty for an op that has none."""
    arguments = fields_of(case.op)
    for field in (field for field in case.op.value_fields if arguments[field] is not None):
        bits = case._type.as_raw(case._type.to_bits(arguments[field]))
        arguments[field] = _literal(bits) if case._type.raw.kind == "V" else f"np.{bits.dtype}({as_integer(bits):#x})"
    return case.op.formula.format(**arguments)


def _calls(entry: Entry) -> Iterator[Call]:
    for step, case in enumerate(entry.example()):
        plan = Plan(case, step)
        yield from (Call(plan, number) for number in range(plan.data.passes))


def to_npz(entry: Entry) -> bytes:
    """Arrays named like `step0_call1_in0`, with `_storage` for physical order and `_expected` for results."""
    arrays: dict[str, Any] = {}
    for call in _calls(entry):
        plan, prefix = call.plan, f"step{call.plan.step}_call{call.number}"
        # The format has no name for the types of ml_dtypes, which stay as unsigned bits.
        dtype = plan.case.dtype if plan.case.dtype.type.__module__ == "numpy" else plan.type.raw

        def as_stored(slots: Array) -> Array:
            return pack_nibbles(slots) if plan.type.is_packed else slots.view(dtype)  # noqa: B023  (used at once)

        for region in plan.regions:
            arrays[f"{prefix}_{region.name}"] = region.read(call.before).copy().view(dtype)
            arrays[f"{prefix}_{region.name}_storage"] = as_stored(region.storage(call.before))
        for region, expected in zip(plan.outputs, call.expected, strict=True):
            region.write(call.memory, expected)
            if (padding := plan.padding_bits(region)) is not None:
                call.memory[region.padding(plan.slots)] = plan.type.as_raw(padding)
            arrays[f"{prefix}_{region.name}_expected"] = expected.view(dtype)
            arrays[f"{prefix}_{region.name}_expected_storage"] = as_stored(region.storage(call.memory))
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
            parts.append(_STEP.format(case=case, n=n, body=textwrap.indent(_body(case, call), "    ")))
        arrays = [_literal(region.read(call.before)) for region in (*plan.inputs, plan.outputs[0])]
        inputs = "".join(f"        {array},\n" for array in arrays[:-1])
        parts.append(f"\ncheck(\n    kernel{n},\n    reference{n},\n    [\n{inputs}    ],\n    {arrays[-1]},\n)")
    return _SCRIPT.format(steps="".join(parts))


def _body(case: Case, call: Call) -> str:
    written = case.op.written_region()
    if case.op.name not in BUILT_IN.op_types:  # its formula is for people, and need not run
        return _table_look_up(call)
    if written is not ...:
        box = "".join(f"{cut.start}:{cut.stop}, " for cut in written[:-1])
        return f"out[{box}...] = {formula(case)}\nreturn [out]"
    return f"result = {formula(case)}\nreturn result if isinstance(result, list) else [np.asarray(result)]"


def _table_look_up(call: Call) -> str:
    """Where each output element comes from, among all the elements in a row."""
    plan, places = call.plan, Places(call.plan)
    slots = np.concatenate([region.read(np.arange(plan.slots)).ravel() for region in plan.inputs])
    position_of = np.zeros(plan.slots, np.uint32)
    position_of[slots] = np.arange(len(slots))
    constants = np.unique(
        np.concatenate([x[s == CONSTANT] for x, s in zip(call.expected, places.sources, strict=True)])
    )
    results = []
    for sources, expected in zip(places.sources, call.expected, strict=True):
        table = np.array(position_of[np.maximum(sources, 0)])
        table[sources == CONSTANT] = len(slots) + np.searchsorted(constants, expected[sources == CONSTANT])
        table[sources == KEPT] = len(slots) + len(constants) + np.flatnonzero(sources == KEPT)
        results.append(f"    np.asarray(elements[{_literal(table)}]),\n")
    row = f"np.concatenate([*(x.ravel() for x in inputs), {_literal(constants)}, out.ravel()])"
    return f"elements = {row}\nreturn [\n{''.join(results)}]"


def _literal(bits: Array) -> str:
    if bits.dtype.kind == "V":  # complex128, as pairs of words
        return f"{_literal(bits.ravel().view(np.uint64))}.view('V16').reshape({bits.shape})"
    values = textwrap.fill(", ".join(map(hex, bits.ravel().tolist())), 100, subsequent_indent=" " * 12)
    return f"np.array([{values}], np.{bits.dtype}).reshape({bits.shape})"
