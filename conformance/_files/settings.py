"""Settings and known failures, under `[tool.tensor-conformance]` in `pyproject.toml`."""

import shlex
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter

from tensor_conformance._backend import KINDS
from tensor_conformance._diagnosis.condition import Condition
from tensor_conformance._diagnosis.known import Known
from tensor_conformance._errors import BadInput, unknown
from tensor_conformance._files.case_reader import blamed_on, read_line
from tensor_conformance._files.case_writer import to_line
from tensor_conformance._files.validation import Model, read_bytes, validated
from tensor_conformance._files.writing import write_atomically
from tensor_conformance._traits import traits_of
from tensor_conformance._worker.target import Target, parse

FILE_NAME, TABLE = "pyproject.toml", "tensor-conformance"


class _Table(Model):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"))


class _Backend(_Table):
    options: dict[str, Any] = Field(default_factory=dict)
    environment: dict[str, str | Literal[False]] = Field(default_factory=dict)
    wrapper: str = ""
    python: str | None = None


class _Known(_Table):
    backend: str
    kind: str
    reason: Annotated[str, Field(min_length=1)]
    when: dict[str, Any] = Field(default_factory=dict)
    witness: str


class _Settings(_Table):
    backends: list[str] = Field(default_factory=list)
    backend: dict[str, _Backend] = Field(default_factory=dict)
    corpus: str | None = None
    profile: Literal["quick", "ci", "deep"] | None = None
    seed: int | Literal["random"] | None = None
    timeout: Annotated[float, Field(gt=0)] | None = None
    shrink_time: Annotated[float, Field(ge=0)] | None = None
    size_limit: Annotated[int, Field(gt=0)] | None = None
    strict: bool | None = None
    known: list[Any] = Field(default_factory=list)


@dataclass(frozen=True)
class Settings:
    file: Path  # where they were read, or would be written
    table: _Settings = field(default_factory=_Settings)
    known: tuple[Known, ...] = ()

    @property
    def corpus(self) -> Path | None:
        return None if self.table.corpus is None else self.file.parent / self.table.corpus

    def defaults(self) -> dict[str, Any]:
        """Those that a command-line option can override."""
        overridable = {"profile", "seed", "timeout", "shrink_time", "size_limit", "strict"}
        return self.table.model_dump(include=overridable, exclude_none=True)

    def targets(self) -> list[Target]:
        try:
            return [parse(text, self.file.parent) for text in self.table.backends]
        except BadInput as error:
            raise BadInput(f"{self.file}: backends: {error}") from None

    def applied_to(self, target: Target) -> Target:
        """The target with its table `[backend.NAME]`, under its entry point's name or its class's."""
        tables = {name.casefold(): table for name, table in self.table.backend.items()}
        own = tables.get(target.reference.casefold()) or tables.get(target.class_name.casefold())
        if own is None:
            return target
        with blamed_on(f"{self.file}: wrapper"):
            wrapper = tuple(shlex.split(own.wrapper))
        return replace(
            target,
            options={**own.options, **target.options},
            environment={name: None if value is False else value for name, value in own.environment.items()},
            wrapper=wrapper,
            python=own.python and str(self.file.parent / own.python),
        )


def load(file: Path | None, folder: Path) -> Settings:
    """From `file`, or else from the nearest `pyproject.toml` in or above `folder`."""
    candidates = (parent / FILE_NAME for parent in (folder, *folder.parents))
    is_named = file is not None
    file = file or next((candidate for candidate in candidates if candidate.is_file()), None)
    if file is None:
        return Settings(folder / FILE_NAME)
    with blamed_on(str(file)):
        tools = tomllib.loads(_text(file)).get("tool", {})
        if TABLE.replace("-", "_") in tools:
            raise ValueError(unknown("table", f"tool.{TABLE.replace('-', '_')}", [f"tool.{TABLE}"]))
        if is_named and TABLE not in tools:
            raise ValueError(f"it has no [tool.{TABLE}] table")
    with blamed_on(f"{file}, [tool.{TABLE}]"):
        table = validated(TypeAdapter(_Settings), tools.get(TABLE, {}))
    known = [_known(item, f"{file}, known failure {number}", number) for number, item in enumerate(table.known, 1)]
    return Settings(file.absolute(), table, tuple(known))


def _text(file: Path) -> str:
    return read_bytes(file).decode("utf-8-sig")


def _known(data: Any, origin: str, number: int) -> Known:
    with blamed_on(origin):
        model = validated(TypeAdapter(_Known), data)
        kinds = [kind for kind in KINDS if kind != "flaky"]  # a witness that sometimes passes pins nothing
        if model.kind not in kinds:
            raise ValueError(unknown("kind", model.kind, kinds))
        entry = read_line(model.witness, f"{origin}, witness", "witness")
        if entry.is_portable:
            raise ValueError("witness: give each input's layout")
        witness = entry.example()
        traits = traits_of(witness)
        when = Condition.from_data(model.when, traits)
        if not when.holds(traits):
            found = ", ".join(f"{name} = {traits[name]!r}" for name in when.clauses)
            raise ValueError(f"the witness does not meet `when`: it has {found}")
    return Known(model.backend, model.kind, model.reason, when, witness, origin, number)


def start(file: Path) -> None:
    """Makes the file if there is none, so that it can be read and added to."""
    if not file.exists() or not file.stat().st_size:
        write_atomically(file, f"[tool.{TABLE}]\n")


def add_known(file: Path, entries: Sequence[Known]) -> None:
    """Appends entries, and leaves the rest of the file as it was written."""
    import tomlkit  # only `accept` needs it

    text = _text(file) if file.exists() else ""
    tables = []
    for entry in entries:
        when = tomlkit.inline_table()
        when.update(entry.when.to_data())
        witness = tomlkit.string(to_line(entry.witness), literal=True)
        fields = {
            "backend": entry.backend,
            "kind": entry.kind,
            "reason": entry.reason,
            "when": when,
            "witness": witness,
        }
        tables.append(f"\n[[tool.{TABLE}.known]]\n{tomlkit.dumps(fields)}")
    addition = ("" if text.endswith("\n") or not text else "\n") + "".join(tables)
    text = (text + addition.replace("\n", "\r\n" if "\r\n" in text else "\n")) if text else addition.lstrip()
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        raise BadInput(
            f"{file}: cannot append to an inline `known`; write it as [[tool.{TABLE}.known]] tables"
        ) from None
    write_atomically(file, text)
