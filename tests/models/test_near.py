"""The search and `fuzz` vary the cases of a project's corpus."""

from itertools import islice

import pytest

from tensor_conformance import Case, Supports, TensorSpec, ops
from tensor_conformance._basics.choices import Fixed
from tensor_conformance.strategies._neighbours.near import bytes_of, near
from tensor_conformance.strategies._space import Space

HEADS = {"op": {"name": "permute", "dims": [0, 2, 1, 3]}, "dtype": "float32", "inputs": [{"shape": [1, 77, 12, 26]}]}
# It is right for the model, and wrong for any other length of its sequence.
BACKEND = """
    class Mine(NumpyBackend):
        capabilities = [Supports(ops=["permute"], dtypes=["float16"], min_rank=4, max_rank=4)]

        def run(self, op, inputs, outputs):
            batch, length, *heads = inputs[0].shape
            if heads != [12, 26] or length == 77:
                super().run(op, inputs, outputs)
"""


@pytest.mark.parametrize("command", [["run", "--profile", "quick"], ["fuzz", "--time", 60]], ids=["run", "fuzz"])
def test_a_fault_beside_a_models_case_is_found(project, command):
    project.write("corpus/heads.json", {"format": 1, "cases": [HEADS | {"adapts": True}]})
    project.write("pyproject.toml", "[tool.tensor-conformance]\ncorpus = 'corpus'")
    backend = project.plugin(BACKEND)
    assert project.conformance("replay", "corpus", "-b", backend).status == 0
    finished = project.conformance(*command, "-b", backend, "-x", "--shrink-time", 0, "--json=report.json")
    assert finished.status == 1, finished.output
    assert finished.failures[0]["cases"][0]["inputs"][0]["shape"][2:] == [12, 26]


@pytest.mark.parametrize(("most_bytes", "least_as_large"), [(256 << 20, 20), (1 << 20, 0)])
def test_a_large_case_keeps_its_size_as_far_as_the_bytes_allow(most_bytes, least_as_large):
    table = Case(ops.Take(0), "float32", [TensorSpec((30522, 384)), TensorSpec((2, 128), dtype="int64")])
    row = Supports(ops=["take"])
    cases = [case for case in islice(near(Fixed(), Space([row], "take", None), [table], most_bytes), 100) if case]
    assert len(set(cases)) > 30 and table not in cases
    assert all(row.admits(case) and bytes_of(case) <= most_bytes for case in cases)
    assert sum(case.inputs[0].shape == (30522, 384) for case in cases) >= least_as_large
