"""Follows the README and the tutorial in an empty folder.

A `python` or `toml` block is saved, and a `diff` block applied, to the file that was last named before it. `sh` blocks
are run, and a `text` block has lines that the one before must print; one that ends in ` ...` goes on. `bash` blocks
install things, and are left out.
"""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def follow(page, project):
    """Returns how many commands it ran."""
    text, commands = (ROOT / page).read_text(), []
    for block in re.finditer(r"^```(\w+)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE):
        language, code = block.groups()
        files = re.findall(r"`(\w+\.(?:py|toml))`", text[: block.start()])
        if language in ("python", "toml"):
            project.write(files[-1], code)
        elif language == "diff":
            apply(code, project.folder / files[-1])
        elif language == "sh":
            program, *arguments = shlex.split(code, comments=True)
            commands.append(getattr(project, program)(*arguments))
            assert commands[-1].status == code.endswith("# exits 1\n"), commands[-1].output
        elif language == "text":
            printed = steady_lines(commands[-1].output)
            assert [line for line in steady_lines(code) if not is_among(line, printed)] == [], commands[-1].output
        else:
            assert language == "bash"
    return len(commands)


def apply(diff, file):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert file.read_text().count(old) == 1
    file.write_text(file.read_text().replace(old, new))


def steady_lines(text):
    """Without durations, which differ from run to run."""
    return re.sub(r"\d+\.\d s", "", text).splitlines()


def is_among(line, printed):
    if line.endswith(" ..."):
        return any(other.startswith(line.removesuffix(" ...")) for other in printed)
    return line in printed


def test_the_readme_shows_the_failure_that_its_kernel_has(project):
    assert follow("README.md", project) == 1


@pytest.mark.slow
def test_the_tutorial_catches_saves_fixes_and_replays_a_bug(project):
    assert follow("docs/tutorial.md", project) == 4
    assert 'failures="0"' in (project.folder / "report.xml").read_text()
