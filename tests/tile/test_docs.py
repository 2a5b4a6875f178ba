"""The program on the page about the tile device does what the page says."""

import re
from pathlib import Path

import pytest

from tensor_conformance.backends.tile import SanitizerError, estimate

PAGE = Path(__file__).parents[2] / "docs" / "tile.md"


def run_program(old="", new=""):
    code = re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    assert old in code
    scope = {}
    exec(code.replace(old, new), scope)
    return scope


def test_lock_step_changes_neither_the_result_nor_the_cost():
    alone = run_program()
    together = run_program("    reader=", '    lockstep=["count"],\n    reader=')
    assert alone["target"].read().tolist() == together["target"].read().tolist() == list(range(700))
    assert estimate(alone["program"]) == estimate(together["program"])


@pytest.mark.parametrize(
    ("old", "new", "check"),
    [("core.read_barrier()", "pass", "missing_barrier"), ("page_stride", "page_bytes", "misaligned")],
)
def test_the_suggested_mistakes_are_caught(old, new, check):
    with pytest.raises(SanitizerError) as error:
        run_program(old, new)
    assert error.value.check == check
