"""A program's first message: who it is, and what its kernels support."""

import json
from dataclasses import dataclass, fields, replace
from typing import Any, Self, get_type_hints

from tensor_conformance._basics.errors import BadInput, unknown
from tensor_conformance._exec.framing import Fields, Kind, Malformed, Message
from tensor_conformance._model.supports import Supports
from tensor_conformance._model.vocabulary import BUILT_IN
from tensor_conformance.ops import Graph

PROTOCOL = 1
_KEYWORDS = [field.name for field in fields(Supports)]
_SWITCHES = [name for name, kind in get_type_hints(Supports).items() if kind is bool]
_OUT_OF_REACH = {
    "where": "a C program cannot state `where`; call tc_decline for the cases that it would exclude",
    "past_32_bits": "`past_32_bits` needs storage that is too large to send",
    "refuses": "`refuses` needs an answer that the protocol lacks, so a C program cannot state it",
    "bad_indices": "`bad_indices` needs an answer that the protocol lacks, so a C program cannot state it",
}


@dataclass(frozen=True)
class Greeting:
    name: str
    device: str
    capabilities: str  # as it sent them
    rows: tuple[Supports, ...]
    rechecks: bool  # the memory of earlier calls
    shares_memory: bool = False

    @classmethod
    def of(cls, message: Message) -> Self:
        """Raises `Malformed`, or `BadInput` for what the program's author must mend."""
        if message.kind != Kind.GREETING:
            raise Malformed("its first message is not a greeting")
        found = Fields(message.payload)
        if (version := found.integer()) != PROTOCOL:
            raise BadInput(f"the program speaks version {version} of the protocol, and this release version {PROTOCOL}")
        name, device, capabilities, has_fences = found.text(), found.text(), found.text(), found.integer()
        is_current, shares_memory = found.added_integer() > 0, found.added_integer() > 0
        try:
            rows = _rows(capabilities)
            if any(Graph in row._op_types.values() for row in rows):
                raise ValueError("a call to a program holds no graph; of several ops it can take a `chain`")
            if not is_current and any(row.align for row in rows):
                raise ValueError("`align` needs the tensor_conformance.h of this release")
            if not has_fences and any(row._states_overread for row in rows):
                raise ValueError("`overread` needs a POSIX target, and tensor_conformance.h before any other header")
        except (ValueError, TypeError, OverflowError, RecursionError, BadInput) as error:
            raise BadInput(f"the capabilities of {name or 'the program'}: {error}") from None
        if not has_fences:
            rows = tuple(replace(row, overread=None) for row in rows)
        return cls(name or "exec", device, capabilities, rows, is_current, shares_memory)


def _rows(text: str) -> tuple[Supports, ...]:
    try:
        rows = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error.msg}, at {text[error.pos :]!r:.40}") from None
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise ValueError('they must be a list of objects, such as [{"ops": ["permute"]}]')
    return tuple(Supports(**{key: _keyword(key, value) for key, value in row.items()}) for row in rows)


def _keyword(name: str, value: Any) -> Any:
    if name not in _KEYWORDS:
        raise ValueError(unknown("keyword", name, _KEYWORDS))
    if name in _SWITCHES and not isinstance(value, bool):
        raise ValueError(f"{name}: {value!r} is neither true nor false")
    if name in _OUT_OF_REACH and value:
        raise ValueError(_OUT_OF_REACH[name])
    return list(map(_layout, value)) if name == "layouts" and isinstance(value, list) else value


def _layout(declared: Any) -> Any:
    """A kind stands for its class, and an object for one layout, as in a case file."""
    classes = BUILT_IN.layout_types
    if isinstance(declared, dict):
        from tensor_conformance._formats.case_reader import read_layout  # slow, and diagnosis needs many workers

        return read_layout(declared, "layouts", BUILT_IN)
    if not isinstance(declared, str) or declared not in classes:
        raise ValueError(unknown("layout", declared, classes))
    return classes[declared]
