"""What the backend and its worker hold on to once they are done."""

import tracemalloc

import numpy as np

from tensor_conformance import Case, TensorSpec, ops
from tensor_conformance._check.blocks import drop_spare_blocks
from tensor_conformance.backends.tile import Device, TileBackend
from tensor_conformance.layouts import RowMajor, Tiled
from tensor_conformance.testing import check

MIB = 2**20


def held_after(action):
    """The bytes of numpy arrays that are still alive."""
    tracemalloc.start()
    try:
        action()
        drop_spare_blocks()  # which the checker keeps for its next case
        arrays = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
    finally:
        tracemalloc.stop()
    return sum(trace.size for trace in arrays.traces)


def test_earlier_calls_keep_little_data():
    backend, case = TileBackend(), Case(ops.Clone(), "float32", [TensorSpec((1536, 1, 1), Tiled())])  # 6 MiB a tensor
    assert 6 * MIB <= held_after(lambda: check(backend, case)) < 17 * MIB


def test_the_page_table_of_a_large_tensor_goes_with_its_buffer():
    assert held_after(lambda: Device().allocate("rows", (MIB // 4, 1), "uint8", RowMajor()).read()) < MIB


def test_a_worker_is_gone_before_the_next_backend_starts(project):
    project.plugin("""
        from pathlib import Path

        class Mine(NumpyBackend):
            def __init__(self, number=0):
                super().__init__()
                self.number = number

            def setup(self):
                others = [file for file in Path().glob("*.pid") if file.stem != str(self.number)]
                states = [Path(f"/proc/{file.read_text()}/cmdline") for file in others]
                assert not any(state.exists() and state.read_text() for state in states), "the other still runs"
                Path(f"{self.number}.pid").write_text(str(os.getpid()))
    """)
    backends = ["-b", "mine.py:Mine,number=1", "-b", "mine.py:Mine,number=2"]
    finished = project.conformance("run", *backends, "--profile=quick", "--op=clone", "--layout=buffer", "--no-corpus")
    assert finished.status == 0, finished.output
    assert len(list(project.folder.glob("*.pid"))) == 2
