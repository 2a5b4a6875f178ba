"""A known failure as a table of the settings."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from tensor_conformance._basics.errors import BadInput, UnknownName, unknown
from tensor_conformance._check.outcome import symptom
from tensor_conformance._diagnose.condition import Condition
from tensor_conformance._diagnose.history import OF_EARLIER_STEPS
from tensor_conformance._diagnose.known import ANY_TEXT, PARTICULARS, Known
from tensor_conformance._diagnose.seen import names_of
from tensor_conformance._diagnose.traits.table import Table
from tensor_conformance._formats.case_reader import blamed_on, read_line
from tensor_conformance._formats.case_writer import to_line
from tensor_conformance._formats.validation import Model, validated
from tensor_conformance._model.backend import KINDS
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.vocabulary import Vocabulary
from tensor_conformance._model.where import Where, require_known
from tensor_conformance.ops._links import Composite

_Text = Annotated[str, Field(min_length=1)]
_When = dict[str, Any] | str


class _Known(Model):
    backend: str
    options: dict[str, Any] | None = None
    versions: str = ""
    kind: str | Annotated[list[str], Field(min_length=1)]
    only: list[str] = Field(default_factory=list)
    message: _Text | list[_Text] = Field(default_factory=list)
    reason: _Text
    when: _When | Annotated[list[_When], Field(min_length=1)] = Field(default_factory=dict)
    witness: str
    cases: list[str] | None = None


def require_well_formed(data: Any, file: Path, number: int) -> _Known:
    """Checks all that does not depend on which ops and layouts its backend has."""
    with blamed_on(_origin(file, number)):
        model = validated(TypeAdapter(_Known), data)
        kinds = [kind for kind in KINDS if kind != "flaky"]  # an entry names the ways in which it fails
        for kind in _each(model.kind):
            if kind not in kinds:
                raise ValueError(unknown("kind", kind, kinds))
        _require_particulars(model.only, _each(model.kind))
        if any(not message.replace(ANY_TEXT, "").strip() for message in _each(model.message)):
            raise ValueError("message: it has no words")
        if model.options is not None and "," in model.backend:
            raise ValueError("give the options in `backend` or in `options`, not in both")
        if model.versions:
            _require_range(model.versions)
    return model


def _each(given: str | list[str]) -> tuple[str, ...]:
    """Of a field that takes one value or a list."""
    return tuple(given) if isinstance(given, list) else (given,)


def _origin(file: Path, number: int) -> str:
    return f"{file}, known failure {number}"


def read_known(data: Any, file: Path, number: int, vocabulary: Vocabulary) -> Known:
    model, origin = require_well_formed(data, file, number), _origin(file, number)
    with blamed_on(origin):
        witness = _steps(model.witness, "witness", vocabulary)
        cases = _pinned(model, witness, vocabulary)
        when = _conditions(model.when, witness, vocabulary) if model.when or model.cases is None else ()
    return Known(
        model.backend,
        _each(model.kind),
        model.reason,
        when,
        witness,
        cases,
        only=tuple(model.only),
        messages=_each(model.message),
        options=model.options,
        versions=model.versions,
        origin=origin,
        number=number,
    )


def _conditions(given: _When | list[_When], witness: Steps, vocabulary: Vocabulary) -> tuple[Condition | Table, ...]:
    alternatives = given if isinstance(given, list) else [given]
    conditions = tuple(_condition(data, witness, vocabulary) for data in alternatives)
    if any(condition.covers(witness) for condition in conditions):
        return conditions
    if isinstance(first := conditions[0], Table):
        raise ValueError(f"the witness does not meet `when`: it has {first.values_in(witness)}")
    raise ValueError(f"the witness does not meet `when`: it breaks {first.unmet(names_of(witness))[0].quoted}")


def _condition(data: _When, witness: Steps, vocabulary: Vocabulary) -> Condition | Table:
    if isinstance(data, dict):
        return Table.from_data(data, witness) if data else Condition()
    case = witness[-1]
    try:
        layouts, others = vocabulary.layout_types.values(), [*dict(case.knobs), *OF_EARLIER_STEPS]
        own = [op for op in vocabulary.op_types.values() if op in vocabulary.own and isinstance(case.op, Composite)]
        require_known(Where(data), [type(case.op), *own], layouts, others, {"op": vocabulary.node_types})
    except ValueError as error:
        raise ValueError(f"when: {error}") from None
    return Condition(data)


def _require_particulars(names: list[str], kinds: Sequence[str]) -> None:
    allowed = [name for kind in dict.fromkeys(map(symptom, kinds)) for name in PARTICULARS.get(kind, ())]
    for name in names:
        if name in allowed or ("error" in kinds and name.isidentifier() and name[0].isupper()):
            continue
        raise ValueError(
            unknown("`only`", name, allowed) if allowed else f"only: {name!r} is no sort of {' or '.join(kinds)}"
        )


def _require_range(versions: str) -> None:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet  # most runs have no use for it

    try:
        SpecifierSet(versions)
    except InvalidSpecifier:
        raise ValueError(f'versions: should be a range such as ">=1.20,<1.23", not {versions!r}') from None


def _steps(text: str, place: str, vocabulary: Vocabulary) -> Steps:
    try:
        entry = read_line(text, place, "", vocabulary)
    except UnknownName:
        raise
    except BadInput as error:
        raise ValueError(str(error)) from None
    if entry.is_portable:
        raise ValueError(f"{place}: give each input's layout")
    return entry.example()


def _pinned(model: _Known, witness: Steps, vocabulary: Vocabulary) -> tuple[Case, ...]:
    pinned = [_steps(text, f"case {number}", vocabulary) for number, text in enumerate(model.cases or (), start=1)]
    if any(len(steps) > 1 or steps[0].op.name != witness[-1].op.name for steps in pinned):
        raise ValueError(f"cases: each must be one case of {witness[-1].op.name}, as the witness is")
    return tuple(steps[0] for steps in pinned)


def require_readable(known: Known, file: Path, vocabulary: Vocabulary) -> None:
    """Raises `BadInput` unless a later run can read the entry as it would be written."""
    with blamed_on(str(file)):
        table = tomllib.loads(written_known(known).encode().decode())
    read_known(table, file, known.number, vocabulary)


def written_known(known: Known) -> str:
    """The lines of its table, without the heading."""
    import tomlkit  # only `accept` needs it

    def as_string(steps: Steps) -> tomlkit.items.String:
        line = to_line(steps)
        return tomlkit.string(line, literal="'" not in line)

    def on_one_line(data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        table = tomlkit.inline_table()
        table.update({key: on_one_line(value) for key, value in data.items()})
        return table

    def one_a_line(values: Iterable[Any]) -> tomlkit.items.Array:
        array = tomlkit.array().multiline(True)
        array.extend(values)
        return array

    fields: dict[str, Any] = {"backend": known.backend}
    if known.options is not None:
        fields["options"] = on_one_line(known.options)
    if known.versions:
        fields["versions"] = known.versions
    fields["kind"] = list(known.kinds) if known.kinds[1:] else known.kinds[0]
    if known.only:
        fields["only"] = list(known.only)
    if known.messages:
        fields["message"] = one_a_line(known.messages) if known.messages[1:] else known.messages[0]
    fields["reason"] = known.reason
    when = [on_one_line(condition.to_data()) for condition in known.when]
    if any(when):
        fields["when"] = one_a_line(when) if when[1:] else when[0]
    fields["witness"] = as_string(known.witness)
    if known.cases or not known.when:
        fields["cases"] = one_a_line(as_string((case,)) for case in known.cases)
    return (known.remark and f"# {known.remark}\n") + tomlkit.dumps(fields)
