"""The shape of a case file. The models for ops and layouts are made from their classes, as they are needed."""

from collections.abc import Iterable
from dataclasses import MISSING, fields, is_dataclass
from functools import reduce
from operator import or_
from types import GenericAlias, NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import Discriminator, Field, JsonValue, Tag, TypeAdapter, create_model, model_validator

from tensor_conformance._basics.caching import cached
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.fields import field_types
from tensor_conformance._formats.validation import Model
from tensor_conformance._model.vocabulary import Vocabulary
from tensor_conformance.layouts import Layout
from tensor_conformance.ops import Graph, Node, Op
from tensor_conformance.ops._links import Composite


class Bits(Model):
    bits: Annotated[str, Field(pattern="^0[xX][0-9a-fA-F]{1,32}$")]


class SameInput(Model):
    """The very tensor that an earlier input is."""

    same_as: Annotated[int, Field(ge=0)]

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_field(cls, data: Any) -> Any:
        if others := sorted(data.keys() - {"same_as"}):
            raise ValueError(f"an input with same_as has no other field; remove {', '.join(others)}")
        return data


class Broken(Model):
    """Makes an invalid call of the case: what is sent in place of its own, as in {"dim": 3, "out.shape": [2, 4]}."""

    rule: str
    changes: dict[str, JsonValue]


def _either(first: Any, second: Any, is_second: Any) -> Any:
    """A union that picks its branch by the form of the value, so that errors speak of that branch alone."""
    branches = Annotated[first, Tag("<first>")] | Annotated[second, Tag("<second>")]
    return Annotated[branches, Discriminator(lambda value: "<second>" if is_second(value) else "<first>")]


_PAD_VALUE = _either(int | float | bool, Bits, lambda value: isinstance(value, dict))


@cached
def model_of(cls: Any) -> Any:
    """Of an op, a layout, or a dataclass that is a field of one."""
    tag = {"name": cls.name} if issubclass(cls, Op) else {"kind": cls.kind} if issubclass(cls, Layout) else {}
    definitions: dict[str, Any] = {key: (Literal[value], ...) for key, value in tag.items()}
    for field in fields(cls):
        is_value = field.name in getattr(cls, "value_fields", ())
        annotation = _PAD_VALUE if is_value else _in_json(field_types(cls)[field.name])
        annotation = annotation | None if field.default is None else annotation
        default = ... if field.default is MISSING else field.default
        # The alias frees a field to have any name, even one that pydantic has a use for.
        definitions[f"field_{field.name}"] = annotation, Field(default, alias=field.name)
    return _model(cls.__name__, __doc__=cls.__doc__, **definitions)


def composite_model(cls: type[Composite], link: Any) -> Any:
    """Given the model of any op that can be a link."""
    numbers = (list[int], ...)
    own: dict[str, Any] = {"ops": (_list_of(link), ...)}
    if issubclass(cls, Graph):
        node = _model(
            "Node",
            __doc__=Node.__doc__,
            op=(link, ...),
            inputs=numbers,
            outputs=numbers,
            destination=(int | None, None),
        )
        own = {"nodes": (_list_of(node), ...), "outputs": numbers, "input_dtypes": (list[str | None], [])}
    return _model(cls.__name__, __doc__=cls.__doc__, name=(Literal[cls.name], ...), **own)


def _in_json(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), [a for a in get_args(annotation) if a is not ...]
    if annotation in (int, bool, str, NoneType) or origin is Literal:
        return annotation
    if origin in (Union, UnionType):
        return reduce(or_, map(_in_json, arguments))
    if origin is tuple and arguments:
        return _list_of(reduce(or_, map(_in_json, arguments)))
    return model_of(annotation) if is_dataclass(annotation) else JsonValue


def _entry_model(op: Any, layout: Any) -> Any:
    """Given the models of any op and of any layout."""
    own = _model(
        "Input",
        shape=(list[int], ...),
        layout=(layout | None, None),
        allocated=(list[int] | None, None),
        dtype=(
            str | None,
            Field(None, description="Where it is not the case's. An index tensor's is int64 by default."),
        ),
        values=(list[int | float] | None, Field(None, description="Of indices, a mask and the like, in C order.")),
        constant=(bool, Field(False, description="Its data is known when the case is compiled.")),
        symbols=(list[str | None], Field([], description="A name for each dim whose extent varies, or null.")),
    )
    tensor = _either(own, SameInput, lambda value: isinstance(value, dict) and "same_as" in value)
    case = _model(
        "Case",
        op=(op, ...),
        dtype=(str, Field(json_schema_extra={"enum": [*TYPES]})),
        knobs=(dict[str, JsonValue], {}),
        expressions=(dict[str, str], Field({}, description="Of the arguments that follow the inputs' symbols.")),
        inputs=(_list_of(tensor) | None, None),
        operands=(
            GenericAlias(dict, (str, own)) | None,
            Field(None, description="By name, for an op with a signature."),
        ),
        output_layout=(_either(layout, _list_of(layout), lambda value: isinstance(value, list)) | None, None),
        output_allocated=(list[list[int]] | None, None),
        output_same_as=(int | None, None),
        broken=(Broken | None, None),
        adapts=(bool, Field(False, description="A backend that cannot take it runs the nearest case that it can.")),
        note=(str, ""),
    )
    sequence = _model("Sequence", sequence=(_list_of(case), Field(min_length=1)), note=(str, ""))
    return _either(case, sequence, lambda value: isinstance(value, dict) and "sequence" in value)


def _model(name: str, /, **definitions: Any) -> Any:
    return create_model(name, **{"__base__": Model, **definitions})


def _list_of(item: Any) -> Any:
    return GenericAlias(list, item)


class _Envelope(Model):
    schema_: Annotated[str, Field(alias="$schema")] = ""
    format: Annotated[int, Field(ge=1, le=1)]  # a Literal would take true for 1
    note: str = ""
    cases: list[Any]


# Entries are checked one by one, so that an error can name its entry. Their ops and layouts are checked after that,
# since which ones there are depends on the backend.
ENVELOPE = TypeAdapter(_Envelope)
ENTRY: TypeAdapter[Any] = TypeAdapter(_entry_model(dict[str, Any], dict[str, Any]))


def json_schema(vocabulary: Vocabulary) -> dict[str, Any]:
    def any_of(models: Iterable[Any], key: str) -> Any:
        return Annotated[reduce(or_, models), Field(discriminator=key)]

    op_types = vocabulary.op_types.values()
    single = [model_of(op) for op in op_types if not issubclass(op, Composite)]
    arithmetic = [model_of(op) for op in vocabulary.node_types.values() if op not in op_types]
    kinds = [op for op in op_types if issubclass(op, Composite)]
    composite = [composite_model(op, any_of(single + arithmetic * op._branches, "name")) for op in kinds]
    any_op = any_of([*single, *composite], "name")
    entry = _entry_model(any_op, any_of(map(model_of, vocabulary.layout_types.values()), "kind"))
    file = _model("CaseFile", __base__=_Envelope, __doc__="Cases for tensor-conformance.", cases=(_list_of(entry), ...))
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **file.model_json_schema()}
