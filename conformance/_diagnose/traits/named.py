"""The traits of an op that names its sizes and operands. Each is an expression in those names, and so is a trigger."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations

from tensor_conformance._basics.caching import cached
from tensor_conformance._basics.expressions import Expression, Undefined
from tensor_conformance._basics.fields import field_types
from tensor_conformance._model.case import Case, shares_a_dtype
from tensor_conformance._model.names import names_in
from tensor_conformance.ops._base import Traits
from tensor_conformance.ops._roles import Index, Mask, Offsets, Role
from tensor_conformance.ops._signatures.op import Stated


class Named(str):
    """The name of a trait that is an expression for it, too."""

    __slots__ = ()


def named_traits(case: Case) -> Traits:
    assert isinstance(case.op, Stated)
    names, traits = names_in(case), Traits()
    of_knobs = [Named(name if _is_simple(value) else f"{name} == {value!r}") for name, value in case.knobs]
    for text in (*of_knobs, *_expressions(type(case.op))):
        with suppress(Undefined):  # as the strides of an operand that is absent are
            if _is_simple(value := Expression(text).value(names)):
                traits[text] = value
    return traits


@cached
def _expressions(op_type: type[Stated]) -> list[Named]:
    """The plainest first, since of two that explain a failure equally well, the earlier is named."""
    stated = op_type._signature
    texts = ["dtype", "itemsize"] if shares_a_dtype(op_type) else []
    for name, variable in stated.variables.items():
        if name in stated.lists:
            texts += [f"len({name})", f"prod({name})", f"{name}[0]", f"{name}[-1]"]
        elif field_types(op_type)[name] in (int, bool, str):
            texts.append(name)
        else:
            texts += [f"{name} == {value!r}" for value in variable.values]
    texts += [text for role in stated.roles for text in _of_an_operand(role)]
    for first, second in combinations(stated.roles, 2):
        if first.shape == second.shape and first.dims:
            dims = dict.fromkeys([*_stepped_dims(first), *_stepped_dims(second)])
            texts += [f"{first.name}.strides[{dim}] == {second.name}.strides[{dim}]" for dim in dims]
            texts.append(f"{first.name}.offset == {second.name}.offset")
    in_shapes = [name for role in stated.roles for dim in role.dims for name in dim.extent.names]
    for a, b in combinations(dict.fromkeys(name for name in in_shapes if name not in stated.lists), 2):
        texts += [f"{a} == {b}", f"{a} > {b}", f"{a} < {b}", f"{a} * {b}"]
    return list(map(Named, dict.fromkeys(texts)))


def _of_an_operand(role: Role) -> Iterator[str]:
    name = role.name
    if isinstance(role, Index) and role.skip is not None:
        yield f"{role.skip} in {name}.values"
    if isinstance(role, Mask):
        yield f"sum({name}.values)"
    if isinstance(role, Offsets):
        yield from (f"min(diff({name}.values))", f"max(diff({name}.values))")
    elif role.is_listed:
        yield from (f"min({name}.values)", f"max({name}.values)")
    if isinstance(role, Index):
        yield from (f"min(diff({name}.values))", f"max({name}.values) == {role.below} - 1")
    if role.dtype or role.is_indexing:
        yield f"{name}.dtype"
    yield from (f"{name}.contiguous", f"{name}.layout", f"{name}.size", f"{name}.size * {name}.itemsize")
    for quantity in "shape[-1]", "offset", *(f"strides[{dim}]" for dim in _stepped_dims(role)):
        yield from (f"{name}.{quantity}", f"{name}.{quantity} * {name}.itemsize")


def _stepped_dims(role: Role) -> list[int]:
    """Those whose stride may vary, counted from the end where a list of dims comes before."""
    if any(dim.is_many for dim in role.dims):
        return [-1, -2, 0]
    return [number for number, dim in enumerate(role.dims) if dim.extent.text in role.free_words or not role.free_words]


def _is_simple(value: object) -> bool:
    return isinstance(value, (int, str))
