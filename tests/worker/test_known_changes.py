"""A known change to special values, which every case of a dtype has, must not excuse every wrong value."""

import os
import tomllib

SOURCE = """
class Mine(Backend):
    capabilities = [Supports(ops=["clone"], dtypes=["float32", "int8"], max_rank=2)]

    def run(self, op, inputs, outputs):
        x, bug = inputs[0].numpy(), os.environ.get("BUG")
        if x.dtype == "float32":
            x[np.abs(x) < np.finfo(x.dtype).tiny] = 0
            x[np.isnan(x)] = -0.0 if bug == "nan" else np.nan
            x = x[::-1] if bug == "order" and x.ndim == 2 else x
        outputs[0].assign(x)
"""


def test_an_accepted_change_of_special_values_hides_no_other_wrong_value(project):
    accepted = project.conformance("accept", "-b", project.plugin(SOURCE), "--profile=quick", "--no-corpus")
    known = tomllib.loads((project.folder / "pyproject.toml").read_text())["tool"]["tensor-conformance"]["known"]
    assert accepted.status == 0, accepted.output
    assert {name for entry in known for name in entry["changes"]} == {"nan_payload", "signed_zero", "subnormals"}
    green = project.run(SOURCE, "--seed=1")
    assert green.status == 0 and "\nnot looked at: " in green.output
    for bug in "nan", "order":
        run = project.run(SOURCE, "--shrink-time=0", "-x", env={**os.environ, "BUG": bug})
        assert (run.status, run.failures[0]["kind"]) == (1, "wrong_value")
