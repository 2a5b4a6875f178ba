import shutil
from pathlib import Path

import pytest


@pytest.fixture
def project(project):
    """With the backends of this folder, and `quick` to run one of them."""
    shutil.copy(Path(__file__).with_name("backends.py"), project.folder)

    def quick(name, *arguments, command="run", **keywords):
        usual = "-b", f"backends.py:{name}", "--profile", "quick", "--no-corpus"
        return project.conformance(command, *usual, *arguments, **keywords)

    def suites(*names, more=""):
        classes = [f"class Test{name}(ConformanceSuite):\n    backend = backends.{name}\n" for name in names]
        header = "import backends, pytest\nfrom tensor_conformance.testing import ConformanceSuite\n"
        project.write("test_mine.py", "\n".join([header, more, *classes]))

    project.quick, project.suites = quick, suites
    return project
