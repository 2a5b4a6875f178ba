"""The shape of a case file. The models for ops and layouts are made from their classes."""

from dataclasses import MISSING, fields
from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag, TypeAdapter, create_model

from tensor_conformance import layouts, ops
from tensor_conformance._dtypes import DTYPES
from tensor_conformance._files.validation import Model


class Bits(Model):
    bits: Annotated[str, Field(pattern="^0[xX][0-9a-fA-F]{1,16}$")]


def _either(first: Any, second: Any, is_second: Any) -> Any:
    """A union that picks its branch by the form of the value, so that errors speak of that branch alone."""
    branches = Annotated[first, Tag("<first>")] | Annotated[second, Tag("<second>")]
    return Annotated[branches, Discriminator(lambda value: "<second>" if is_second(value) else "<first>")]


def _model(cls: Any, **tag: str) -> Any:
    definitions: dict[str, Any] = {name: (Literal[value], ...) for name, value in tag.items()}
    for field in fields(cls):
        annotation = _PAD_VALUE if field.name in getattr(cls, "_value_fields", ()) else _JSON_TYPES[field.type]
        annotation = annotation | None if field.default is None else annotation
        definitions[field.name] = annotation, ... if field.default is MISSING else field.default
    return create_model(cls.__name__, __base__=Model, __doc__=cls.__doc__, **definitions)


_PAD_VALUE = _either(int | float | bool, Bits, lambda value: isinstance(value, dict))
_JSON_TYPES: dict[Any, Any] = {int: int, str: str, tuple[int, ...]: list[int], tuple[int | None, ...]: list[int | None]}
_JSON_TYPES[layouts.Shard | None] = _model(layouts.Shard)

_Op: Any = reduce(or_, [_model(op, name=name) for name, op in ops._BY_NAME.items()])
_AnyLayout: Any = reduce(or_, [_model(layout, kind=kind) for kind, layout in layouts._BY_KIND.items()])
_Layout: Any = Annotated[_AnyLayout, Field(discriminator="kind")]
_OutputLayout: Any = _either(_Layout, list[_Layout], lambda value: isinstance(value, list))


class Input(Model):
    shape: list[int]
    layout: _Layout | None = None
    allocated: list[int] | None = None


class Case(Model):
    op: Annotated[_Op, Field(discriminator="name")]
    dtype: Annotated[str, Field(json_schema_extra={"enum": [*DTYPES]})]
    inputs: list[Input]
    output_layout: _OutputLayout | None = None
    output_allocated: list[list[int]] | None = None
    note: str = ""


class Sequence(Model):
    sequence: Annotated[list[Case], Field(min_length=1)]
    note: str = ""


_Entry: Any = _either(Case, Sequence, lambda value: isinstance(value, dict) and "sequence" in value)


class _Envelope(Model):
    schema_: Annotated[str, Field(alias="$schema")] = ""
    format: Annotated[int, Field(ge=1, le=1)]  # a Literal would take true for 1
    note: str = ""
    cases: list[Any]


class CaseFile(_Envelope):
    """Cases for tensor-conformance."""

    cases: list[_Entry]


# Entries are checked one by one, so that an error can name its entry.
ENVELOPE = TypeAdapter(_Envelope)
ENTRY: TypeAdapter[Case | Sequence] = TypeAdapter(_Entry)


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **CaseFile.model_json_schema()}
