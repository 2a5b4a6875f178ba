"""What case files and settings share: strict models and readable errors."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator

from tensor_conformance._errors import BadInput, unknown

T = TypeVar("T")


class Model(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_field(cls, data: Any) -> Any:
        fields = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in fields:
                raise ValueError(unknown("field", key, fields))
        return data


def validated(adapter: TypeAdapter[T], data: object, place: str = "") -> T:
    """Raises `ValueError` for the first thing wrong, with its place: within `place`, where the data itself stands."""
    try:
        return adapter.validate_python(data)
    except ValidationError as errors:
        error = errors.errors()[0]
    # pydantic puts the branches of unions into a location too.
    value = data
    for key in error["loc"]:
        if isinstance(value, list) and isinstance(key, int):
            place, value = f"{place}[{key}]", value[key]
        elif isinstance(value, dict) and (key in value or (error["type"] == "missing" and key == error["loc"][-1])):
            place, value = f"{place}.{key}", value.get(key)
    context = error.get("ctx", {})
    if error["type"] == "missing":
        message = "is missing"
    elif error["type"] == "value_error":
        message = str(context["error"])
    else:
        expected = "Input should be an object" if error["type"].startswith(("model", "dict")) else error["msg"]
        message = f"{expected.removeprefix('Input ')}, not {error['input']!r:.60}"
    raise ValueError(f"{place.lstrip('.')}: {message}" if place else message)


def read_text(path: Path) -> str:
    return read_bytes(path).decode("utf-8-sig")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
