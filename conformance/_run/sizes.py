"""The bounds on stored cases: `--max-elements` leaves large ones out, and `--size-limit` refuses them."""

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._formats.entry import Entry
from tensor_conformance._model.case import Steps
from tensor_conformance._run.options import Options


def is_left_out(options: Options, entry: Entry) -> bool:
    return bool(options.max_elements and max(case._elements() for case in entry.example()) > options.max_elements)


def past_size_limit(options: Options, origin: str, steps: Steps) -> str | None:
    """The refusal, if there is one."""
    for case in steps:
        if case._largest() > options.size_limit:
            return (
                f"{origin}: {case} takes {case._largest():,} elements, padding counted, "
                f"which is past the size limit of {options.size_limit:,} (--size-limit)"
            )
    return None


def require_within(options: Options, origin: str, steps: Steps) -> None:
    if refusal := past_size_limit(options, origin, steps):
        raise BadInput(refusal)
