"""Reads case files."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, get_args

from pydantic import TypeAdapter

from tensor_conformance._basics.caching import cached
from tensor_conformance._basics.dtypes import ElementType, element_type
from tensor_conformance._basics.errors import BadInput, UnknownName, unknown
from tensor_conformance._basics.fields import field_types, refuse
from tensor_conformance._formats import case_schema as schema
from tensor_conformance._formats.case_writer import FORMAT
from tensor_conformance._formats.entry import Entry, Input, Step
from tensor_conformance._formats.validation import Model, read_bytes, validated
from tensor_conformance._model.breach import Breach
from tensor_conformance._model.vocabulary import BUILT_IN, Vocabulary
from tensor_conformance.ops import Graph, Node, Op
from tensor_conformance.ops._links import Composite, dtypes_after
from tensor_conformance.ops._roles import Role

SHIPPED_CORPUS = Path(__file__).parent.parent / "corpus"
_ADVICE = "If it is a backend's own {}, name that backend with --backend"


class Stored(NamedTuple):
    """An entry as its file has it. Checking one takes far longer than reading it, and can wait."""

    data: Any
    origin: str  # for messages
    name: str  # for test ids
    file: Path | None = None
    file_note: str = ""

    @property
    def op_name(self) -> str | None:
        """None for a sequence, and for an entry that `parse` would refuse for the lack of one."""
        match self.data:
            case {"op": {"name": str(name)}}:
                return name
        return None

    def parse(self, vocabulary: Vocabulary = BUILT_IN) -> Entry:
        """Raises `BadInput`, which is an `UnknownName` where only another vocabulary can do."""
        if self.file and self.file.is_relative_to(SHIPPED_CORPUS):  # whatever a backend means by its names
            vocabulary = BUILT_IN
        with blamed_on(self.origin):
            model = validated(schema.ENTRY, self.data)
        models = getattr(model, "sequence", [model])
        steps = []
        for number, case in enumerate(models, start=1):
            with blamed_on(f"{self.origin}, step {number}" if case is not model else self.origin):
                steps.append(_step(case, vocabulary))
                steps[-1].example()
        return Entry(self.name, self.origin, tuple(steps), model.note or self.file_note, self.file)


def stored_in(paths: Iterable[Path]) -> list[Stored]:
    """The entries of these files, and of the `*.json` files in and below these folders."""
    entries, seen = [], set()
    for path in paths:
        for file in case_files_in(path) if path.is_dir() else [path]:
            if file.resolve() not in seen:
                seen.add(file.resolve())
                entries += _stored_in_file(file)
    return entries


def case_files_in(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Links are followed, except back to a folder `above`. Whatever might hide cases raises `BadInput`."""
    if folder.resolve() in above:
        return
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise BadInput(f"{folder}: {error.strerror}") from None
    for path in paths:
        if path.is_dir():
            yield from case_files_in(path, above | {folder.resolve()})
        elif path.name.startswith("."):
            continue
        elif path.is_symlink() and not path.exists():
            raise BadInput(f"{path} is a link to {path.readlink()}, which is not there")
        elif path.suffix.lower() == ".json":
            yield path


def _stored_in_file(path: Path) -> list[Stored]:
    with blamed_on(str(path)):
        data = _parsed(read_bytes(path))
        if isinstance(data, dict) and type(data.get("format")) is int and data["format"] > FORMAT:
            raise ValueError(f"format {data['format']} is newer than this release reads ({FORMAT}); upgrade the suite")
        envelope = validated(schema.ENVELOPE, data)
    stem = path.stem
    return [
        Stored(item, f"{path}, entry {number}", f"{stem}-{number}", path, envelope.note)
        for number, item in enumerate(envelope.cases, start=1)
    ]


def stored_line(text: str, origin: str, name: str) -> Stored:
    """One entry, as JSON text."""
    with blamed_on(origin):
        return Stored(_parsed(text), origin, name)


def read_paths(paths: Iterable[Path]) -> list[Entry]:
    return [stored.parse() for stored in stored_in(paths)]


def read_file(path: Path) -> list[Entry]:
    return [stored.parse() for stored in _stored_in_file(path)]


def read_line(text: str, origin: str, name: str, vocabulary: Vocabulary = BUILT_IN) -> Entry:
    return stored_line(text, origin, name).parse(vocabulary)


@contextmanager
def blamed_on(origin: str) -> Iterator[None]:
    try:
        yield
    except UnknownName as error:
        raise UnknownName(f"{origin}: {error}", error.name) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{origin}: not UTF-8 text (line {line}); save it as UTF-8") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise BadInput(f"{origin}: {error}") from None


def _parsed(text: str | bytes) -> Any:
    def no_constant(name: str) -> NoReturn:
        raise ValueError(f'{name} is not JSON; write such a pad value as {{"bits": "0x..."}}')

    def no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise ValueError(f"the field {key!r} is given twice in one object")
            found[key] = value
        return found

    try:
        return json.loads(text, parse_constant=no_constant, object_pairs_hook=no_repeats)
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos :].partition("\n")[0]
        found = f"{rest!r:.40}" if error.doc.strip() else "an empty text"
        raise ValueError(
            f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}; found {found}"
        ) from None


def _step(case: Any, vocabulary: Vocabulary) -> Step:
    element = element_type(case.dtype)

    def layout(data: dict[str, Any] | None, place: str) -> Any:
        return None if data is None else read_layout(data, place, vocabulary)

    def tensor(model: Any, place: str) -> Input | int:
        if isinstance(model, schema.SameInput):
            return model.same_as
        details = model.allocated, model.dtype, model.values, model.constant, tuple(model.symbols)
        return Input(tuple(model.shape), layout(model.layout, f"{place}.layout"), *details)

    op_type = _class_named("op", "name", vocabulary.node_types, case.op, "op")
    if op_type.name not in vocabulary.op_types:
        refuse("op", f"{op_type.name} comes only as a node of a graph")
    if case.inputs is None and case.operands is not None and not op_type._names_its_operands:
        raise UnknownName(
            f"op: a case of {op_type.name} lists its inputs, and has no `operands` ({_ADVICE.format('op')})",
            op_type.name,
        )
    op, outputs = _op(case.op, "op", element, vocabulary), case.output_layout
    broken = case.broken and Breach(case.broken.rule, case.broken.changes)
    if op._names_its_operands:
        roles = _roles_in(case, op)
        tensors = tuple(tensor(case.operands[role.name], f"operands.{role.name}") for role in roles)
        return Step(
            op,
            element.dtype,
            tensors,
            None,
            None,
            knobs=case.knobs,
            expressions=case.expressions,
            adapts=case.adapts,
            broken=broken,
        )
    if case.inputs is None or case.operands is not None:
        refuse("inputs", f"a case of {op.name} lists its inputs, and has no `operands`")
    return Step(
        op=op,
        dtype=element.dtype,
        knobs=case.knobs,
        expressions=case.expressions,
        inputs=tuple(tensor(model, f"inputs[{number}]") for number, model in enumerate(case.inputs)),
        output_layout=(
            [layout(one, f"output_layout[{number}]") for number, one in enumerate(outputs)]
            if isinstance(outputs, list)
            else layout(outputs, "output_layout")
        ),
        output_allocated=case.output_allocated,
        output_same_as=case.output_same_as,
        adapts=case.adapts,
        broken=broken,
    )


def _roles_in(case: Any, op: Op) -> Sequence[Role]:
    roles = op._roles(0, 0)
    names = [role.name for role in roles]
    for field in "inputs", "output_layout", "output_allocated", "output_same_as":
        if getattr(case, field) is not None:
            refuse(field, f"a case of {op.name} gives each of its tensors under `operands`")
    if set(case.operands or ()) != set(names):
        refuse("operands", f"{op.name} has {', '.join(names)} here, not {', '.join(case.operands or ['none'])}")
    return roles


def _op(data: dict[str, Any], place: str, element: ElementType, vocabulary: Vocabulary) -> Any:
    op_type = _class_named("op", "name", vocabulary.node_types, data, place)
    if not issubclass(op_type, Composite):
        return _read(op_type, data, place, element)
    if issubclass(op_type, Graph):
        return _graph(validated(_adapter(op_type), data, place), place, element, vocabulary)
    links = []
    for number, link in enumerate(validated(_adapter(op_type), data, place).ops):
        links.append(_op(link, f"{place}.ops[{number}]", element, vocabulary))
        element = element_type(links[-1].result_dtype(element.dtype))
    return op_type(tuple(links))


def _graph(model: Any, place: str, element: ElementType, vocabulary: Vocabulary) -> Graph:
    """A pad value is read in the dtype that its node gets."""
    nodes, dtypes = [], dict(enumerate(model.input_dtypes))
    for number, given in enumerate(model.nodes):
        read = [dtypes.get(value) for value in given.inputs]
        own = element_type(read[0]) if read and read[0] else element
        op = _op(given.op, f"{place}.nodes[{number}].op", own, vocabulary)
        nodes.append(Node(op, given.inputs, given.outputs, given.destination))
        dtypes |= zip(given.outputs, dtypes_after(nodes[-1], read), strict=False)
    return Graph(tuple(nodes), model.outputs, model.input_dtypes)


def read_layout(data: dict[str, Any], place: str, vocabulary: Vocabulary) -> Any:
    layout_type = _class_named("layout", "kind", vocabulary.layout_types, data, place)
    return _read(layout_type, data, place, element_type("int8"))  # any would do: no layout has a pad value


def _class_named(what: str, key: str, classes: Mapping[str, Any], data: dict[str, Any], place: str) -> Any:
    """The op or the layout that `data[key]` names."""
    if not isinstance(data.get(key), str):
        refuse(place, f"needs the field {key!r}, as a string")
    if data[key] not in classes:
        problem = unknown(what, data[key], classes).rstrip(".")
        raise UnknownName(f"{place}: {problem} ({_ADVICE.format(what)})", data[key])
    return classes[data[key]]


def _read(cls: Any, data: dict[str, Any], place: str, element: ElementType) -> Any:
    return _instance(cls, validated(_adapter(cls), data, place), element)


@cached
def _adapter(cls: Any) -> TypeAdapter[Any]:
    is_composite = issubclass(cls, Composite)  # whose links are read one by one
    return TypeAdapter(schema.composite_model(cls, dict[str, Any]) if is_composite else schema.model_of(cls))


def _instance(cls: Any, model: Model, element: ElementType) -> Any:
    def plain(field: str, value: Any) -> Any:
        if isinstance(value, schema.Bits):
            if int(value.bits, 16) > element.all_ones:
                refuse(field, f"the bits {value.bits} do not fit in {element.name}")
            return element.from_bits(int(value.bits, 16))
        if isinstance(value, Model):
            annotation = field_types(cls)[field]
            return _instance(next(filter(is_dataclass, (annotation, *get_args(annotation)))), value, element)
        takes_floats = field in getattr(cls, "value_fields", ()) or field in getattr(cls, "_options", ())
        if isinstance(value, (dict, float)) and not takes_floats:
            refuse(field, f"{value!r} is not an integer, a bool, a string, null or a list of those")
        return tuple(plain(field, item) for item in value) if isinstance(value, list) else value

    return cls(**{field: plain(field, getattr(model, f"field_{field}")) for field in field_types(cls)})
