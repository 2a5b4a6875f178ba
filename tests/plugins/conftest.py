import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def conformance(tmp_path):
    """Runs the command in the checkout. Returns its exit status, what it printed and its one backend's report."""

    def run(*arguments, **keywords):
        report = tmp_path / "report.json"
        command = [sys.executable, "-m", "tensor_conformance", *arguments, "--json", report]
        done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, **keywords)
        assert report.exists(), done.stdout + done.stderr
        [backend] = json.loads(report.read_text())["backends"]
        return done.returncode, done.stdout + done.stderr, backend

    return run
