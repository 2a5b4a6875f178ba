import pytest

from benchmarks.faults.planting import clean_copy


@pytest.fixture(scope="session")
def clean():
    with clean_copy() as root:
        yield root
