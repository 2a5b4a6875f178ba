"""What is on record about each fault."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tensor_conformance import Backend

Entry = dict[str, Any]  # of a case file


@dataclass(frozen=True)
class Fault:
    backend: type[Backend]
    kind: str
    cause: str
    witness: Entry  # a case that fails
    control: Entry  # a near one that passes
    source: str | None = None

    @property
    def spec(self) -> str:
        """The backend, as `--backend` names it."""
        return f"{self.backend.__module__}:{self.backend.__name__}"


FAULTS: dict[str, Fault] = {}


def fault(
    kind: str, cause: str, witness: Entry, control: Entry, source: str | None = None
) -> Callable[[type[Backend]], type[Backend]]:
    def record(backend: type[Backend]) -> type[Backend]:
        FAULTS[backend.__name__] = Fault(
            backend, kind, cause, witness, control, source and f"https://github.com/{source}"
        )
        return backend

    return record


def view(shape: list[int], strides: list[int]) -> Entry:
    return {"shape": shape, "layout": {"kind": "strided", "strides": strides}}


def _tensor(given: list[int] | Entry) -> Entry:
    return given if isinstance(given, dict) else {"shape": given, "layout": {"kind": "buffer"}}


def case(name: str, dtype: str, *inputs: list[int] | Entry, **arguments: Any) -> Entry:
    """A case of a built-in op. An input is a shape or a view."""
    return {"op": {"name": name, **arguments}, "dtype": dtype, "inputs": [_tensor(given) for given in inputs]}


def signature_case(name: str, dtype: str, sizes: dict[str, int], **operands: list[int] | Entry) -> Entry:
    tensors = {operand: _tensor(given) for operand, given in operands.items()}
    return {"op": {"name": name, **sizes}, "dtype": dtype, "operands": tensors}
