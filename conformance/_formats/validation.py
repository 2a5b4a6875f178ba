"""What case files and settings share: strict models and readable errors."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator
from pydantic_core import ErrorDetails

from tensor_conformance._basics.errors import BadInput, unknown

T = TypeVar("T")


class Model(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_field(cls, data: Any) -> Any:
        fields = [field.alias or name for name, field in cls.model_fields.items()]
        if isinstance(data, dict):
            for key in data:
                if key not in fields:
                    raise ValueError(unknown("field", key, fields))
        return data


def validated(adapter: TypeAdapter[T], data: object, place: str = "") -> T:
    """Raises `ValueError` for the first thing wrong, with its place: within `place`, where the data itself stands."""
    try:
        return adapter.validate_python(data)
    except ValidationError as invalid:
        errors = invalid.errors()
    error, own_place = errors[0], _place_of(errors[0], data)
    if error["type"] == "missing":
        message = "is missing"
    elif error["type"] == "value_error":
        message = str(error["ctx"]["error"])
    else:  # a union has an error for each of its branches
        expected = dict.fromkeys(_expected(other) for other in errors if _place_of(other, data) == own_place)
        message = f"{' or '.join(expected).replace(' or should be', ' or')}, not {error['input']!r:.60}"
    place = (place + own_place).lstrip(".")
    raise ValueError(f"{place}: {message}" if place else message)


def _place_of(error: ErrorDetails, value: Any) -> str:
    """Without the branches of unions, which pydantic puts into a location too."""
    place = ""
    for key in error["loc"]:
        if isinstance(value, list) and isinstance(key, int):
            place, value = f"{place}[{key}]", value[key]
        elif isinstance(value, dict) and (key in value or (error["type"] == "missing" and key == error["loc"][-1])):
            place, value = f"{place}.{key}", value.get(key)
    return place


def _expected(error: ErrorDetails) -> str:
    return "should be an object" if error["type"].startswith(("model", "dict")) else error["msg"].removeprefix("Input ")


def read_toml(path: Path) -> dict[str, Any]:
    """An error quotes its line, in which a character may only look right. Raises `ValueError`."""
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"\(at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        raise ValueError(f"not valid TOML: {error}: {line!r:.100}") from None


def read_text(path: Path) -> str:
    return read_bytes(path).decode("utf-8-sig")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
