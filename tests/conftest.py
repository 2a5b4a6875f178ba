import gc
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from .launcher import launch

# The benchmarks are not installed. At the end of the path, the repository's other folders shadow nothing.
sys.path.append(str(Path(__file__).parents[1]))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")
# To Hypothesis an editable install is the user's own code, whose constants each run would otherwise read anew.
os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(Path(__file__).parents[1] / ".hypothesis"))
# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

PLUGIN_HEADER = """\
import os, sys, time
import numpy as np
from tensor_conformance import *
from tensor_conformance.backends.numpy import NumpyBackend

"""


def pytest_collection_finish():
    gc.freeze()  # the modules and the items, which every full collection would go over again


@dataclass
class Finished:
    status: int
    output: str
    report: dict | None

    @property
    def backend(self):
        return self.report["backends"][0]

    @property
    def failures(self):
        return self.backend["failures"]

    @property
    def last_line(self):
        return self.output.splitlines()[-1]


class Project:
    """A user's folder, with the real command run in it."""

    def __init__(self, folder: Path):
        self.folder = folder

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(content) if isinstance(content, str) else json.dumps(content))
        return path

    def plugin(self, source):
        self.write("mine.py", PLUGIN_HEADER + textwrap.dedent(source))
        return "mine.py:Mine"

    def start(self, *arguments, module="tensor_conformance", **keywords):
        command = [sys.executable, "-Pm", module, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, cwd=self.folder, text=True, **pipes, **keywords)

    def conformance(self, *arguments, **keywords):
        return self._finished(arguments, "--json" if arguments[0] in ("run", "replay") else None, **keywords)

    def pytest(self, *arguments, **keywords):
        return self._finished(("-pno:cacheprovider", *arguments), "--conformance-json", module="pytest", **keywords)

    def _finished(self, arguments, report_option, **keywords):
        report = self.folder / "report.json"
        report.unlink(missing_ok=True)
        wants_report = report_option and not any(str(argument).startswith(report_option) for argument in arguments)
        arguments = [*map(str, arguments), *([f"{report_option}={report}"] if wants_report else [])]
        if keywords.keys() - {"env"} or sys.platform != "linux":
            process = self.start(*arguments, **keywords)
            output, status = process.communicate()[0], process.returncode
        else:
            status, output = launch(arguments, self.folder, keywords.get("env", os.environ))
        return Finished(status, output, json.loads(report.read_text()) if report.exists() else None)

    @staticmethod
    def eventually(condition):
        for _ in range(1200):
            if condition():
                return True
            time.sleep(0.05)
        return False

    def run(self, source, *arguments, **keywords):
        """The quick profile on the class `Mine` of this source."""
        return self.conformance("run", "-b", self.plugin(source), "--profile", "quick", *arguments, **keywords)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
