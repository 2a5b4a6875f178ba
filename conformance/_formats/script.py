"""A case as a script that needs only numpy, for people who do not have the suite."""

import textwrap
from math import prod

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, Array, ElementType, as_integer
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.fields import Shape, fields_of
from tensor_conformance._basics.text import one_line
from tensor_conformance._check.call import Call
from tensor_conformance._check.places import CONSTANT, KEPT, Places
from tensor_conformance._formats.entry import Entry
from tensor_conformance._formats.export import calls_of
from tensor_conformance._model.case import Case
from tensor_conformance._model.properties import converted_types, keeps_destination
from tensor_conformance._model.vocabulary import BUILT_IN
from tensor_conformance.ops import Convert, Op
from tensor_conformance.ops._links import dtypes_along, links_of, shapes_along
from tensor_conformance.ops._steered import formula_for

_MOST_SCRIPT_VALUES = 1 << 20

_SCRIPT = '''"""A data-movement case that needs only {needs}. Put your kernel in place of each `kernel` and run it.

Arrays of data hold each element's bits as unsigned integers, so that NaNs compare too. View them as the real dtype.
"""

from copy import deepcopy

{imports}


def check(kernel, reference, inputs, destination, any_nan_in=None):
    expected = reference(inputs, destination.copy())
    actual = kernel(*deepcopy((inputs, destination)))  # an array that is given twice stays one array
    for got, wanted in zip(actual, expected, strict=True):
        got = np.asarray(got).view(wanted.dtype)
        if any_nan_in:  # a conversion may give any NaN for a NaN
            got = np.where(np.isnan(got.view(any_nan_in)) & np.isnan(wanted.view(any_nan_in)), wanted, got)
        np.testing.assert_array_equal(got, wanted, strict=True)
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
    formulas = [_formula(*link) for link in _links(case)]
    if len(formulas) > 1:
        return "; ".join(f"x = {line}" for line in formulas) if all(formulas) else ""
    return formulas[0]


def _links(case: Case) -> list[tuple[Op, Shape, ElementType]]:
    """Each with the shape and the type of its first input."""
    shapes, dtypes = shapes_along(case.op, case._lead.shape), dtypes_along(case.op, case.dtype)
    return list(zip(links_of(case.op), shapes, (BY_DTYPE[dtype] for dtype in dtypes), strict=False))


def _formula(op: Op, shape: Shape, element: ElementType) -> str:
    arguments = fields_of(op)
    for field in (field for field in op.value_fields if arguments[field] is not None):
        bits = element.as_raw(element.to_bits(arguments[field]))
        arguments[field] = _literal(bits) if element.raw.kind == "V" else f"np.{bits.dtype}({as_integer(bits):#x})"
    return formula_for(op, shape).format(**arguments)


def to_script(entry: Entry) -> str:
    cases = entry.example()
    if sum(prod(spec.shape) for case in cases for spec in case._tensors) > _MOST_SCRIPT_VALUES:
        raise BadInput(f"{entry.origin}: a script holds at most {_MOST_SCRIPT_VALUES:,} elements; use --npz")
    if any(case.op._names_its_operands for case in cases):
        raise BadInput(f"{entry.origin}: a script cannot hold the reference of a signature; use --npz")
    if any(converted_types(case) and _has_own_op(case) for case in cases):
        raise BadInput(f"{entry.origin}: a script cannot hold a conversion beside an op of your own; use --npz")
    parts = []
    for call in calls_of(entry):
        case, n = call.plan.case, call.plan.step + 1 if len(cases) > 1 else ""
        if call.number == 0:
            parts.append(_STEP.format(case=one_line(str(case)), n=n, body=textwrap.indent(_body(case, call), "    ")))
        parts.append(_check(call, f"kernel{n}, reference{n}"))
    converted = [element for case in cases if converted_types(case) for element in (case._type, *converted_types(case))]
    if all(element.is_in_numpy for element in converted):
        return _SCRIPT.format(needs="numpy", imports="import numpy as np", steps="".join(parts))
    imports = "import ml_dtypes  # teaches numpy the names of its dtypes\nimport numpy as np"
    return _SCRIPT.format(needs="numpy and ml_dtypes", imports=imports, steps="".join(parts))


def _check(call: Call, functions: str) -> str:
    plan, output, lines = call.plan, call.plan.outputs[0], []
    for region in (*plan.inputs, output):
        if region.spec.same_as is not None:
            array = f"in{region.spec.same_as}"
        elif region.role.is_listed:
            array = _literal(plan.case._indices().astype(region.type.dtype), "d")
        else:
            array = _literal(region.bits(call.before))
        lines.append(f"{region.name} = {array}")
    any_nan = f', "{output.type.name}"' if plan.converts and output.type.part.has_nan else ""
    inputs = ", ".join(region.name for region in plan.inputs)
    return "\n".join(["", *lines, f"check({functions}, [{inputs}], {output.name}{any_nan})", ""])


def _has_own_op(case: Case) -> bool:
    return any(type(link) not in BUILT_IN.op_types.values() for link in links_of(case.op))


def _body(case: Case, call: Call) -> str:
    written = case.op.written_region()
    if _has_own_op(case):  # its formula is for people, and need not run
        return _table_look_up(call)
    if written is not ...:
        box = "".join(f"{cut.start}:{cut.stop}, " for cut in written[:-1])
        return f"out[{box}...] = {formula(case)}\nreturn [out]"
    if keeps_destination(case):  # by index, which takes a statement
        return f"{formula(case)}\nreturn [out]"
    *earlier, last = (_on_bits(*link) for link in _links(case))
    lines = [f"x = np.asarray({line})" for line in earlier]
    return "\n".join(
        [*lines, f"result = {last}", "return result if isinstance(result, list) else [np.asarray(result)]"]
    )


def _on_bits(op: Op, shape: Shape, element: ElementType) -> str:
    if not isinstance(op, Convert):
        return _formula(op, shape, element)
    to = BY_DTYPE[op.result_dtype(element.dtype)]
    values = f'x.view("{element.name}")' + '.astype("float32")' * element.is_packed
    return f'{values}.astype("{to.name}").view("{to.raw.str[1:]}")' + " & 0xF" * to.is_packed


def _table_look_up(call: Call) -> str:
    """Where each output element comes from, among all the elements in a row."""
    plan, places = call.plan, Places(call.plan)
    slots = np.concatenate([region.read(np.arange(plan.slots)).ravel() for region in plan.data_inputs])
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
    data = "inputs[:1]" if plan.listed else "inputs"
    row = f"np.concatenate([*(x.ravel() for x in {data}), {_literal(constants)}, out.ravel()])"
    return f"elements = {row}\nreturn [\n{''.join(results)}]"


def _literal(bits: Array, form: str = "#x") -> str:
    if bits.dtype.kind == "V":  # complex128, as pairs of words
        return f"{_literal(bits.ravel().view(np.uint64))}.view('V16').reshape({bits.shape})"
    values = textwrap.fill(
        ", ".join(f"{item:{form}}" for item in bits.ravel().tolist()), 100, subsequent_indent=" " * 4
    )
    return f"np.array([{values}], np.{bits.dtype}).reshape({bits.shape})"
