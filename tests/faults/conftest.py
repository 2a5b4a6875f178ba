import sys
from pathlib import Path

import pytest

# The benchmarks are not installed. At the end of the path, the repository's other folders shadow nothing.
sys.path.append(str(Path(__file__).parents[2]))

from benchmarks.faults.planting import clean_copy


@pytest.fixture(scope="session")
def clean():
    with clean_copy() as root:
        yield root
