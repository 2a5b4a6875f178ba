"""What the sanitizer raises."""

from typing import Literal, TypeAlias

from tensor_conformance import Violation

Check: TypeAlias = Literal[
    "misaligned",
    "out_of_range",
    "read_only",
    "missing_barrier",
    "cb_overrun",
    "deadlock",
    "out_of_memory",
    "race",
    "pending_at_exit",
    "unpopped_pages",
    "misuse",
]

_KINDS = {"out_of_range": "out_of_bounds", "cb_overrun": "out_of_bounds", "read_only": "input_modified"}


class SanitizerError(Violation):
    """A program broke a rule of the device. `check` names the rule."""

    def __init__(self, check: Check, message: str) -> None:
        super().__init__(_KINDS.get(check, "error"), f"{check.replace('_', ' ')}: {message}")
        self.check = check
