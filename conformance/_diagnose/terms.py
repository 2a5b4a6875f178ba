"""The quantities that a trigger may speak of: a case's own variables, and what kernels work out from them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, islice, product
from typing import Any

from tensor_conformance._basics.fields import field_types, fields_of
from tensor_conformance._diagnose.history import PARTS
from tensor_conformance._diagnose.seen import Seen
from tensor_conformance._model.case import Case, shares_a_dtype
from tensor_conformance._model.names import ATTRIBUTES, OF_A_VIEW, CaseNames
from tensor_conformance._model.nodes import node_cases
from tensor_conformance._model.supports import Supports
from tensor_conformance.layouts import Buffer, Layout, Strided
from tensor_conformance.ops import _BUILT_IN, Graph
from tensor_conformance.ops._base import may_retype
from tensor_conformance.ops._links import Composite, runs_in
from tensor_conformance.ops._roles import Index, Mask, Offsets, Role
from tensor_conformance.ops._signatures.op import Stated
from tensor_conformance.ops._steered import gives_a_list

# A term costs a bit for each word or number in it, and these more:
_DERIVED = 1.5  # a name of the suite's, which a reader has to look up
_BUILT_IN_TRAIT = 9  # a name for what an expression mostly says better
_OF_ONE_OP = 1.5  # where the shapes say as much as an argument, other ops can be seen to share the bug
_OF_A_RULE = 3  # less: where shapes say as much as the name of the rule that a call breaks, that is the one to show
_OUTPUT = 0.25  # where the input's says as much, it is the one that a reader chose
_TO_LOOK_UP = re.compile(
    r"\b(touched|merged_\w+|packed_dim|blocks|storage_size|packing|dtype_class|plain_copy|dense)\b"
)
_ENTRY_OF_AN_ARGUMENT = re.compile(r"(?<![.\w])\w+\[")
_POSITIONS = (-1, -2, -3, 0, 1)
_OF_EXTENTS = (
    *(f"{{}}[{position}]" for position in _POSITIONS),
    *("prod({}[:-1])", "prod({}[-2:])", "prod({}[:-2])", "prod({}[1:])", "prod({}[2:])", "max({})", "min({})"),
)
_OUTPUT_SHAPES = ("shape", "dst_shape")  # fields of built-in ops
_NOT_BY_DIM = ("touched", "pieces", "perm", "merged_shape", "merged_perm")
_MOST_NODES = 4  # that have terms. A shrunk graph seldom has more
_OF_ANY_VIEW = ("x.contiguous", "x.strides[-1]", "x.offset", "x.offset * x.itemsize", "x.alignment")
_EXACT_BITS = (7, 8, 11, 15, 16, 24, 31, 32, 53)  # of the types that a value may pass through


@dataclass
class Terms:
    """Of a case as a whole, or of each item of a list in it, as `in0.shape[d]` is for `d in range(rank)`."""

    variable: str = ""
    items: str = ""
    costs: dict[str, float] = field(default_factory=dict)  # in bits, by the text of each term
    pairs: dict[tuple[str, str], None] = field(default_factory=dict)  # that may be compared with each other
    alone: set[str] = field(default_factory=set)  # the others are only there for their pairs

    def add(self, *texts: str, extra: float = 0) -> None:
        for text in texts:
            self._price(text, extra)
        self.alone.update(texts)

    def add_with_bytes(self, *texts: str, itemsize: str = "itemsize") -> None:
        self.add(*texts, *(f"{text} * {itemsize}" for text in texts))

    def compare(self, *texts: str) -> None:
        """Each with each."""
        for text in texts:
            self._price(text, 0)
        self.pairs |= dict.fromkeys(combinations(dict.fromkeys(texts), 2))

    def _price(self, text: str, extra: float) -> None:
        words = len(re.findall(r"\w+", text)) + _DERIVED * len(_TO_LOOK_UP.findall(text))
        words += _OF_ONE_OP * len(_ENTRY_OF_AN_ARGUMENT.findall(text))
        self.costs.setdefault(text, words + extra + _OUTPUT * ("out" in text))


def terms_for(example: Seen, rows: Sequence[Supports]) -> list[Terms]:
    """For the op of this case: those of the whole case, and then those of each of its lists."""
    case, terms = example.steps[-1], Terms()
    layouts = [
        family.example
        for row in rows
        for role in case._roles[:2] + case._roles[-1:]
        for family in row._for(role)._families
    ]
    terms.add("earlier_steps", *PARTS)
    if any(row._takes_invalid_calls for row in rows):
        terms.add("broken", extra=-_OF_A_RULE)
        terms.add("culprit")
    if shares_a_dtype(type(case.op)):
        terms.add("itemsize", "dtype", "dtype_class")
    for name, _ in case.knobs:
        _add_choice(terms, name, [value for row in rows for value in row.knobs.get(name, ())])
    knobs, lists = [name for name, value in case.knobs if type(value) is int], []  # such as the size of a block
    if any(isinstance(layout, Strided) for layout in layouts):  # a guard mostly asks the same of every operand
        lists.append(_each("x", "operands", *_OF_ANY_VIEW))
        lists += [_pitches(role) for role in case._roles[:1] + case._roles[-1:]]
    inputs = [role.name for role in case._roles[: len(case.inputs)][:2]]
    if any(row.constants for row in rows):
        terms.add(*(f"{name}.constant" for name in inputs))
        lists.append(_each("x", "inputs", "x.constant"))
    if any(row.symbolic_shapes for row in rows):
        terms.add("symbolic", "len(expressions)", "'-1' in expressions", "same_program_as_before")
        terms.add("min(symbols)", "max(symbols)", "min(symbols_before)")
        terms.compare("prod(symbols)", "prod(symbols_before)")
        terms.add(*(f"{name}.symbolic[{dim}]" for name in inputs for dim in (0, -1)))
    if isinstance(case.op, Stated):
        return [terms, *lists, *_add_signature(terms, case.op, rows, knobs)]
    if isinstance(case.op, Composite):
        _add_nodes(terms, case)
    if isinstance(case.op, Graph):  # whose first input and first output are no more than any others
        for role in case._roles[0], case._roles[len(case.inputs)]:
            _add_storage(terms, role.name, layouts, (-1, -2, 0), "itemsize")
        return [terms, *lists]
    for knob, length in product(knobs, ("in0.size", "in0.shape[-1]", "in0.shape[-2]")):
        terms.compare(length, knob)
        terms.add(f"{length} % {knob}")
    return [terms, *lists, *_add_class(terms, case, example.names.described, layouts)]


def _add_choice(terms: Terms, name: str, values: Sequence[Any]) -> None:
    is_of_one_type = {type(value) for value in values} in ({int}, {bool}, {str})
    terms.add(*([name] if is_of_one_type else [f"{name} == {value!r}" for value in values]))


# Operands.


def _add_storage(terms: Terms, name: str, layouts: Sequence[Layout], dims: Sequence[int], itemsize: str) -> None:
    """`dims` are those whose strides may vary."""
    if set(layouts) <= {Buffer()}:
        return
    terms.add(f"{name}.layout")
    if any(isinstance(layout, Buffer) and layout != Buffer() for layout in layouts):
        terms.add(f"{name}.contiguous")
    if any(isinstance(layout, Strided) for layout in layouts):
        terms.add(*(f"{name}.{attribute}" for attribute in OF_A_VIEW), f"min({name}.strides)")
        terms.add_with_bytes(f"{name}.offset", f"{name}.storage_size", itemsize=itemsize)
        terms.add_with_bytes(*(f"{name}.strides[{dim}]" for dim in dims), itemsize=itemsize)
        terms.compare(f"{name}.strides[-2]", f"{name}.shape[-1]")
        terms.compare(f"{name}.strides[-2]", f"{name}.strides[-1]")
        terms.compare(f"{name}.strides[-3]", f"{name}.shape[-2] * {name}.strides[-2]")
        terms.compare(f"{name}.strides[0]", f"prod({name}.shape[1:])")
        terms.compare(f"{name}.strides[0]", f"{name}.offset")
    if others := [layout for layout in layouts if not isinstance(layout, Strided) and layout != Buffer()]:
        own = dict.fromkeys(field for layout in others for field in fields_of(layout) if field not in ATTRIBUTES)
        terms.add(*(f"{name}.{field}" for field in own), f"{name}.packing", f"{name}.shape[{name}.packed_dim]")
        terms.add(f"max({name}.blocks)", f"{name}.blocks[-1]", f"{name}.blocks[1]", f"{name}.storage_size")
        terms.compare(f"{name}.storage_size", f"{name}.size")
        if "shard" in own:
            terms.add(f"{name}.shard is None", f"{name}.shard.orientation", f"prod({name}.shard.grid)")


def _pitches(role: Role) -> Terms:
    return _each("s", f"{role.name}.strides[:-1]", "s", f"s * {role.name}.itemsize")


def _add_values(terms: Terms, name: str) -> None:
    """Of a list of indices or the like."""
    terms.add(f"len({name})", f"min({name})", f"max({name})", f"{name}[0]", f"{name}[-1]")
    terms.add(f"{name} == sorted({name})", f"min(diff({name}))", f"max(diff({name}))")
    terms.compare(f"len(set({name}))", f"len({name})")


def _each(variable: str, items: str, *texts: str) -> Terms:
    terms = Terms(variable, items)
    terms.add(*texts)
    return terms


# An op that names its sizes and operands.


def _add_signature(terms: Terms, op: Stated, rows: Sequence[Supports], knobs: Sequence[str]) -> Iterator[Terms]:
    stated = op._signature
    for name, variable in stated.variables.items():
        if name in stated.lists:
            terms.add(f"len({name})", f"prod({name})", f"{name}[0]", f"{name}[-1]")
        elif field_types(type(op))[name] in (int, bool, str):
            terms.add(name)
        else:
            _add_choice(terms, name, variable.values)
    in_shapes = dict.fromkeys(name for role in stated.roles for dim in role.dims for name in dim.extent.names)
    sizes = [name for name in in_shapes if name not in stated.lists]
    numbers = [name for name, kind in field_types(type(op)).items() if kind is int] + list(knobs)
    terms.compare(*numbers)
    products = [" * ".join(factors) for count in (1, 2, 3) for factors in combinations(sizes, count)]
    terms.add_with_bytes(*products[: len(sizes) ** 2])
    terms.add(*(f"{a} % {b}" for a, b in product(sizes, numbers) if a != b), extra=_DERIVED)
    for role in stated.roles:
        name = role.name
        itemsize = f"{name}.itemsize" if role.dtype or role.is_indexing else "itemsize"
        if itemsize != "itemsize":
            terms.add(f"{name}.dtype", itemsize)
        terms.add_with_bytes(f"{name}.size", f"{name}.shape[-1]", itemsize=itemsize)
        layouts = [family.example for row in rows for family in row._for(role)._families]
        _add_storage(terms, name, layouts, _stepped_dims(role), itemsize)
        if role.is_listed:
            yield from _add_listed(terms, role)
    for first, second in combinations(stated.roles, 2):
        for one, other in product(_stepped_dims(first), _stepped_dims(second)):
            if one == other and (first.strided or second.strided):
                terms.compare(f"{first.name}.strides[{one}]", f"{second.name}.strides[{other}]")
        if first.strided and second.strided:
            terms.compare(f"{first.name}.offset", f"{second.name}.offset")


def _add_listed(terms: Terms, role: Role) -> Iterator[Terms]:
    values = f"{role.name}.values"
    if isinstance(role, Mask):
        terms.add(f"sum({values})", f"{values}[0]", f"{values}[-1]", f"all({values})", f"any({values})")
        return
    _add_values(terms, values)
    if isinstance(role, Index):
        terms.compare(f"max({values})", f"{role.below} - 1")
        if role.skip is not None:
            terms.add(f"{role.skip} in {values}")
    if isinstance(role, Offsets):
        yield _each("n", f"diff({values})", "n")


def _stepped_dims(role: Role) -> list[int]:
    """Those whose stride may vary, counted from the end where a list of dims comes before."""
    if any(dim.is_many for dim in role.dims):
        return [-1, -2, 0]
    return [number for number, dim in enumerate(role.dims) if dim.extent.text in role.free_words or not role.free_words]


# Any other op.


def _add_class(terms: Terms, case: Case, described: dict[str, Any], layouts: Sequence[Layout]) -> Iterator[Terms]:
    op = case.op
    has_many_outputs = gives_a_list(type(op)) or len(case.outputs) > 1
    out, converts = "out0" if has_many_outputs else "out", may_retype(type(op))
    terms.add("rank", "plain_copy", f"{out}.rank", "sum(n > 1 for n in in0.shape)", f"in0 == {out}")
    terms.add(
        f"{out}.size // in0.size",
        f"{out}.rank - rank",
        *([f"{out}.dtype", f"{out}.dtype_class", f"{out}.itemsize"] * converts),
    )
    for name, itemsize in ("in0", "itemsize"), (out, f"{out}.itemsize" if converts else "itemsize"):
        terms.add(*(form.format(f"{name}.shape") for form in _OF_EXTENTS), f"{name}.shape == {name}.allocated")
        terms.add_with_bytes(f"{name}.size", f"{name}.shape[-1]", f"prod({name}.shape[-2:])", itemsize=itemsize)
        terms.compare(f"{name}.shape[-1]", f"{name}.shape[-2]")
        _add_storage(terms, name, layouts, _POSITIONS, itemsize)
    terms.compare("rank", f"{out}.rank")
    for attribute in "size", "shape", "itemsize", "layout", "packing", "packed_dim", "strides", "offset":
        terms.compare(f"in0.{attribute}", f"{out}.{attribute}")
    if any(isinstance(layout, Strided) for layout in layouts):
        terms.add_with_bytes(f"(in0.offset - {out}.offset)")
    _add_arguments(terms, case, described, out)
    if case._index:
        terms.add("in1.dtype", "in1.rank", "in1.size", "in1.contiguous", "in1.offset", "in1.shape[-1]")
        _add_values(terms, "in1.values")
    elif op.input_counts[-1] > 1:
        yield _add_operands(terms, "inputs", case, layouts)
    if has_many_outputs:
        yield _add_operands(terms, "outputs", case, layouts)
    if "pieces" in described:
        yield from (_each("n", items, "n", "n * itemsize") for items in ("pieces", "pieces[:-1]"))
    if "perm" in described:
        yield _each("n", "merged_shape", "n")
    yield from _add_dims(terms, case, described, out, layouts)


def _add_arguments(terms: Terms, case: Case, described: dict[str, Any], out: str) -> None:
    op, is_built_in = case.op, type(case.op) in _BUILT_IN.values()
    for name, kind in field_types(type(op)).items():
        if name in op.value_fields:
            terms.add(f"{name} == 0", f"{name} is None", *(f"abs({name}) > 2**{bits}" for bits in _EXACT_BITS))
        elif (is_built_in and name in _OUTPUT_SHAPES) or getattr(op, name) == described.get("pieces", object()):
            continue  # other ops have it by another name, by which they can be seen to share a bug
        elif kind == tuple[int, ...]:
            _add_values(terms, name)
            terms.add(name, f"sum({name})")
        elif not isinstance(op, Composite):
            terms.add(name, f"{name} is None")
    terms.compare(*(name for name, value in fields_of(op).items() if type(value) is int))
    scalars = [name for name, value in described.items() if not isinstance(value, tuple) and name != "links"]
    terms.add(*scalars, extra=_BUILT_IN_TRAIT if is_built_in else _DERIVED)
    terms.add("len(touched)", "min(touched)", "max(touched)", "len(merged_shape)", "min(merged_shape)")
    terms.add("max(diff(touched))", "prod(in0.shape[:min(touched)])")
    terms.add_with_bytes("prod(in0.shape[max(touched) + 1:])")
    terms.add(*(f"{dim} in touched" for dim in ("rank - 1", "rank - 2", "rank - 3", 0, 1, 2)))
    if "perm" in described:
        terms.add("perm", "merged_perm", "perm[0]", "perm[1]", "merged_shape[-2]", "max(merged_shape)")
        terms.add_with_bytes("merged_shape[-1]")
        terms.compare("merged_perm[-1]", "len(merged_perm) - 1")
        for dim, back in product((-1, -2), (1, 2)):
            terms.compare(f"perm[{dim}]", f"rank - {back}")
    if "pieces" in described:
        _add_values(terms, "pieces")
        terms.add("pieces", "len(set(pieces))", "len(set(pieces[:-1]))")
        terms.compare("pieces[0]", "pieces[-1]", "max(pieces)", "min(pieces)")
    for axis in _axes(case):
        rank = "rank" if op.axis_count(len(case._lead.shape)) == len(case._lead.shape) else f"{out}.rank"
        place = f"{axis} % {rank}"
        terms.add(place, f"prod(in0.shape[:{axis}])")
        terms.add_with_bytes(f"in0.size // in0.shape[{axis}]")
        terms.add_with_bytes(
            f"prod(in0.shape[{place} + 1:])", f"prod(in0.shape[{axis}:])", f"prod({out}.shape[{axis}:])"
        )
        for other in f"{rank} - 1", f"{rank} - 2", f"{rank} - 3", f"in0.packed_dim % {rank}":
            terms.compare(place, other)
        for index in "max(in1.values)", "max(indices)", "index":
            terms.compare(index, f"in0.shape[{axis}] - 1")
            terms.compare(index, f"{out}.shape[{axis}] - 1")
    terms.compare(*(f"in0.shape[{axis}]" for axis in _axes(case)))


def _axes(case: Case) -> list[str]:
    """The fields that name one dim."""
    return [name for name in case.op.axis_fields if type(getattr(case.op, name)) is int]


def _add_operands(terms: Terms, name: str, case: Case, layouts: Sequence[Layout]) -> Terms:
    """Of the inputs or the outputs, where there may be any number."""
    terms.add(
        f"len({name})", f"max(x.size for x in {name})", f"min(x.size for x in {name})", f"{name}[0] == {name}[-1]"
    )
    terms.compare(f"max(x.size for x in {name})", f"{name}[0].size")
    for attribute in "layout", "packing", "shape":
        terms.add(f"len(set(x.{attribute} for x in {name}))")
    each = Terms("x", name)
    if name == "inputs" and any(role.has_another_dtype for role in case._roles):
        terms.add("len(set(x.dtype for x in inputs))", "len(set(x.itemsize for x in inputs))")
        each.add("x.dtype", "x.dtype_class", "x.itemsize")
    each.add_with_bytes("x.size", "x.shape[-1]", *(f"prod(x.shape[{axis}:])" for axis in _axes(case)))
    _add_storage(each, "x", layouts, (-1, -2, 0), "itemsize")
    return each


def _add_dims(
    terms: Terms, case: Case, described: dict[str, Any], out: str, layouts: Sequence[Layout]
) -> Iterator[Terms]:
    """What can be said of a dim is said of some fixed ones, of those that the op names, and of any."""
    op = case.op
    arguments = [name for name in op.per_dim_fields if name not in _OUTPUT_SHAPES]
    worked_out = [name for name, value in described.items() if isinstance(value, tuple) and name not in _NOT_BY_DIM]
    lengths = ["in0.shape", f"{out}.shape", *arguments]
    has_views = any(isinstance(layout, Strided) for layout in layouts)

    def add(to: Terms, dim: object) -> None:
        to.add(*(f"{name}[{dim}]" for name in lengths))
        to.add(*(f"{name}[{dim}]" for name in worked_out), extra=_DERIVED)
        to.compare(*(f"{name}[{dim}]" for name in lengths))
        to.add(*(f"max({a}[{dim}], {b}[{dim}])" for a, b in combinations(arguments, 2)))
        if has_views:
            to.add(f"in0.strides[{dim}]", f"{out}.strides[{dim}]")
        for name in [*arguments, *worked_out] if op.is_raw(case._shapes) or worked_out else ():
            to.compare(f"abs({name}[{dim}])", f"in0.shape[{dim}]")
        for name in arguments if worked_out else ():
            to.add(f"{name}[{dim}] is None")
            to.compare(f"{name}[{dim}]", f"-in0.shape[{dim}]")

    is_packed = any(layout.fastest_dim != -1 for layout in layouts)
    for dim in (*_POSITIONS, *_axes(case), *(["in0.packed_dim", f"{out}.packed_dim"] if is_packed else [])):
        add(terms, dim)
    terms.add_with_bytes(*(f"{name}[-1]" for name in arguments))
    for name in *arguments, *worked_out[:1]:
        terms.compare(f"{name}[-1]", f"{name}[-2]")
    adds_dims = op.per_dim_fields and "added_dims" in described
    lists = [name for name in op.axis_fields if name not in _axes(case) and "perm" not in described]
    every_dim = ["range(-rank, 0)"] if adds_dims else ["range(rank)", *["range(rank - 1)"] * has_views]
    for items in *every_dim, *(lists or ["touched"] * (not _axes(case))):
        each = Terms("d", items)
        add(each, "d")
        each.add("prod(in0.shape[:d])", "prod(in0.shape[d:][1:])")
        yield each


# The nodes of a chain or a graph.


def _add_nodes(terms: Terms, case: Case) -> None:
    """What optimisers look at: which ops meet, each one's shapes and arguments, and what else uses its results."""
    names = CaseNames(case)
    terms.add(*(f"{run!r} in links" for run in runs_in(names["links"])))
    for name, node in islice(zip(names.of_nodes, node_cases(case._valid), strict=False), _MOST_NODES):
        inputs = [f"{name}.{role.name}" for role in node._roles[: len(node.inputs)][:2]]
        out = f"{name}.{'out0' if node.outputs[1:] else node._roles[-1].name}"
        for x in *inputs, out:
            terms.add(f"{x}.rank", f"{x}.size", f"min({x}.shape)", *(f"{x}.shape[{dim}]" for dim in (0, 1, -1, -2)))
            terms.compare(f"{x}.shape[-1]", f"{x}.shape[-2]")
        for attribute in "rank", "size", "shape", "shape[0]", "shape[-1]":
            terms.compare(*(f"{x}.{attribute}" for x in (*inputs, out)))
        terms.add(*(f"{x}.constant" for x in inputs), f"all(x.constant for x in {name}.inputs)")
        terms.add(*(f"{name}.{own}" for own in ("readers", "is_output", "sources[0]", "sources[-1]", "plain_copy")))
        terms.add(*(f"len({name}.{items})" for items in ("inputs", "outputs", "touched")))
        terms.add(*(f"{dim} in {name}.touched" for dim in (0, 1, f"{name}.rank - 1")))
        _add_arguments_of_node(terms, name, node, ranked_by=out if node.op.axis_count(0) else inputs[0])


def _add_arguments_of_node(terms: Terms, name: str, node: Case, ranked_by: str) -> None:
    for own, value in fields_of(node.op).items():
        argument = f"{name}.{own}"
        if own in _axes(node):
            terms.add(place := f"{argument} % {ranked_by}.rank")
            terms.add(f"{ranked_by}.shape[{argument}]", f"prod({ranked_by}.shape[:{argument}])")
            terms.compare(place, f"{ranked_by}.rank - 1")
        elif own in node.op.value_fields:
            terms.add(f"{argument} == 0")
        elif not isinstance(value, tuple):
            terms.add(argument)
        elif own not in _OUTPUT_SHAPES and None not in value:
            terms.add(argument, *(f"{function}({argument})" for function in ("len", "min", "max")))
            terms.add(f"{argument}[0]", f"{argument}[-1]", f"{argument} == sorted({argument})")
    scalars = (own for own, value in CaseNames(node).described.items() if not isinstance(value, tuple))
    terms.add(*(f"{name}.{own}" for own in scalars), extra=_DERIVED)
