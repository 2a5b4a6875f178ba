"""What the default profile catches at seed 0. `ci/faults` holds every change to the suite against it."""

import json
from collections.abc import Sequence
from pathlib import Path

from benchmarks.faults.trials import Score

_FILE = Path(__file__).with_name("recorded.json")


def catches() -> dict[str, int | None]:
    """For each fault, the cases of its op that ran until it was caught. A miss is None."""
    return dict(json.loads(_FILE.read_bytes()))


def differences(scores: Sequence[Score]) -> tuple[list[str], list[str]]:
    """The faults that are missed and are not recorded as misses, and those that are caught against the record."""
    misses = {name for name, cases in catches().items() if cases is None}
    lost = [score.fault.name for score in scores if not score.default[0] and score.fault.name not in misses]
    return lost, [score.fault.name for score in scores if score.default[0] and score.fault.name in misses]


def update(scores: Sequence[Score]) -> None:
    found = {score.fault.name: catch.found_after if (catch := score.default[0]) else None for score in scores}
    _FILE.write_text(json.dumps(catches() | found, indent=1) + "\n")
