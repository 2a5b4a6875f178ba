"""Follows docs/tutorial.md in a new virtual environment, outside the checkout.

`sh` blocks are run, and a `text` block has whole lines that the one before must print. `diff` blocks are applied
to the kernel, and `python` blocks are quotations. The one `bash` block installs the suite, which the environment
borrows instead.
"""

import os
import re
import shlex
import site
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TUTORIAL = ROOT / "docs" / "tutorial.md"
COMMANDS = {"pip": "pip", "pytest": "pytest", "conformance": "tensor_conformance"}


def new_environment(folder):
    """It sees our packages, and what it installs stays its own. Returns the variables that activate it."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (packages / "borrowed.pth").write_text(
        "".join(f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages())
    )
    for command, module in COMMANDS.items():
        (folder / "bin" / command).write_text(f'#!/bin/sh\nexec python -P -m {module} "$@"\n')
        (folder / "bin" / command).chmod(0o755)
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}  # to pip, 0 is the value of "build isolation"
    return {**os.environ, **offline, "PATH": f"{folder / 'bin'}:{os.environ['PATH']}", "COLUMNS": "200"}


def apply(diff, file):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert file.read_text().count(old) == 1
    file.write_text(file.read_text().replace(old, new))


def steady_lines(text):
    """Without durations and pytest's progress, which differ from run to run."""
    return [re.sub(r"\d+\.\d s|\s+\[ *\d+%\]$", "", line) for line in text.splitlines()]


def test_the_tutorial_catches_saves_replays_and_fixes_a_bug(tmp_path):
    variables, folder, printed = new_environment(tmp_path / ".venv"), tmp_path, ""
    blocks = re.findall(r"^```(\w+)\n(.*?)^```$", TUTORIAL.read_text(), re.DOTALL | re.MULTILINE)
    assert [language for language, _ in blocks].count("bash") == 1
    for language, code in blocks:
        if language == "sh":
            for line in code.splitlines():
                words = shlex.split(line, comments=True)
                if words[0] == "cd":
                    folder /= words[1]
                    continue
                done = subprocess.run(words, cwd=folder, env=variables, capture_output=True, text=True)
                printed = done.stdout + done.stderr
                assert done.returncode == line.endswith("# exits 1"), f"{line}\n{printed}"
        elif language == "text":
            assert [line for line in steady_lines(code) if line not in steady_lines(printed)] == [], printed
        elif language == "diff":
            apply(code, folder / "acme_backend" / "kernels.py")
        elif language == "python":
            assert code in (folder / "acme_backend" / "__init__.py").read_text()
        else:
            assert language == "bash"
    assert len(list((folder / "corpus").iterdir())) == 1
    assert 'failures="0"' in (folder / "report.xml").read_text()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_every_page_links_to_files_and_headings_that_exist(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
