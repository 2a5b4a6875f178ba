"""Reads case files."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from tensor_conformance import layouts, ops
from tensor_conformance._dtypes import NAMES, DType, as_dtype, from_bits
from tensor_conformance._errors import BadInput
from tensor_conformance._fields import refuse
from tensor_conformance._files import case_schema as schema
from tensor_conformance._files.case_writer import FORMAT
from tensor_conformance._files.entry import Entry, Step
from tensor_conformance._files.validation import read_bytes, validated

SHIPPED_CORPUS = Path(__file__).parent.parent / "corpus"


class Stored(NamedTuple):
    """An entry as its file has it. Checking one takes far longer than reading it, and can wait."""

    data: Any
    origin: str  # for messages
    name: str  # for test ids
    file: Path | None = None
    file_note: str = ""

    def parse(self) -> Entry:
        with blamed_on(self.origin):
            model = validated(schema.ENTRY, self.data)
        models = model.sequence if isinstance(model, schema.Sequence) else [model]
        steps = []
        for number, case in enumerate(models, start=1):
            with blamed_on(f"{self.origin}, step {number}" if case is not model else self.origin):
                steps.append(_step(case))
                steps[-1].example()
        return Entry(self.name, self.origin, tuple(steps), model.note or self.file_note, self.file)


def stored_in(paths: Iterable[Path]) -> list[Stored]:
    """The entries of these files, and of the `*.json` files in and below these folders."""
    entries, seen = [], set()
    for path in paths:
        for file in sorted(path.rglob("[!.]*.[jJ][sS][oO][nN]")) if path.is_dir() else [path]:
            if file.resolve() not in seen:
                seen.add(file.resolve())
                entries += _stored_in_file(file)
    return entries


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


def read_line(text: str, origin: str, name: str) -> Entry:
    return stored_line(text, origin, name).parse()


@contextmanager
def blamed_on(origin: str) -> Iterator[None]:
    try:
        yield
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
        raise ValueError(f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}") from None
    except UnicodeDecodeError as error:
        raise ValueError(f"not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def _step(case: schema.Case) -> Step:
    dtype = as_dtype(case.dtype)
    arguments = {name: _argument(name, value, dtype) for name, value in case.op if name != "name"}
    several = isinstance(case.output_layout, list)
    return Step(
        op=ops._BY_NAME[case.op.name](**arguments),
        dtype=dtype,
        inputs=tuple((tuple(tensor.shape), _layout(tensor.layout), tensor.allocated) for tensor in case.inputs),
        output_layout=[_layout(one) for one in case.output_layout or ()] if several else _layout(case.output_layout),
        output_allocated=case.output_allocated,
    )


def _argument(field: str, value: Any, dtype: DType) -> Any:
    if not isinstance(value, schema.Bits):
        return value
    bits = int(value.bits, 16)
    if bits >> (1 if dtype.kind == "b" else 8 * dtype.itemsize):
        refuse(field, f"the bits {value.bits} do not fit in {NAMES[dtype]}")
    return from_bits(bits, dtype)


def _layout(model: Any) -> Any:
    if model is None:
        return None
    fields = model.model_dump(exclude={"kind"})
    if fields.get("shard"):
        fields["shard"] = layouts.Shard(**fields["shard"])
    return layouts._BY_KIND[model.kind](**fields)
