import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """Builds kernels.c with these macros."""
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler named cc")

    @cache
    def build(**macros):
        path = tmp_path_factory.mktemp("kernels") / "kernels.so"
        flags = [f"-D{name}={value}" for name, value in macros.items()]
        subprocess.run(["cc", "-shared", "-fPIC", *flags, HERE / "kernels.c", "-o", path], check=True)
        return str(path)

    return build
