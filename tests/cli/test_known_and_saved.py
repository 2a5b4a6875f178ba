"""From a red run to a green one: saved cases and known failures."""

import json
import subprocess
import sys
import tomllib

import numpy as np
import pytest

BUGGY = """
class Mine(NumpyBackend):
    capabilities = [Supports(ops=["flip", "clone"], layouts=[layouts.Buffer(), layouts.Texture("width")], empty=False)]

    def run(self, op, inputs, outputs):
        super().run(op, inputs, outputs)
        rank = len(inputs[0].shape)
        if op.name == "flip" and ({wrong}):
            outputs[0].storage.view("u1")[0] ^= 1
        if op.name == "clone" and ({crashes}):
            os.abort()
"""


@pytest.mark.slow
def test_failures_are_saved_once_and_replay_first(project):
    source = BUGGY.format(wrong="rank == 3", crashes=False)
    first = project.run(source, "--save", "corpus", "-n", 2, "--shrink-time", 3, "--skip=sizes")
    (saved,) = (project.folder / "corpus").iterdir()
    assert first.failures[0]["file"] == str(saved)
    assert json.loads(saved.read_text())["cases"] == first.failures[0]["cases"]

    saved = saved.rename(saved.with_name("renamed.json"))
    project.write("pyproject.toml", '[tool.tensor-conformance]\ncorpus = "corpus"\nbackends = ["mine.py:Mine"]\n')
    again = project.conformance("run", "--save", "corpus", "-x", "--shrink-time", 3)
    assert again.failures[0]["found_by"] == "corpus-renamed-1"
    assert list(saved.parent.iterdir()) == [saved]
    assert project.conformance("replay", saved, "-b", "numpy").status == 0


@pytest.mark.slow
def test_known_failures_make_a_run_green_until_they_are_fixed_or_joined(project):
    settings = project.write("pyproject.toml", '# ours\n[tool.tensor-conformance]\nprofile = "quick"\n')
    name = project.plugin(BUGGY.format(wrong="rank >= 5", crashes="rank == 3"))
    assert project.conformance("accept", "-b", name, "--shard=1/1", "--seeds=0", "--reason", 'say "later"').status == 0
    entries = tomllib.loads(settings.read_text())["tool"]["tensor-conformance"]["known"]
    assert settings.read_text().startswith("# ours\n")
    assert {entry["kind"]: entry["when"] for entry in entries} == {
        "wrong_value": "rank > 4",
        "crash": "rank == 3",
    }

    green = project.conformance("run", "-b", name, "--seed", 9)
    assert green.status == 0 and green.backend["counts"]["known"] > 2
    assert {entry["reason"] for entry in green.backend["not_tested"]} == {'a known crash: say "later"'}

    witness = "--case", entries[0]["witness"]
    assert project.conformance("replay", "-b", name, *witness, "--no-known", "--shrink-time", 0).status == 1

    joined = project.run(BUGGY.format(wrong="rank >= 5 or inputs[0].dtype == 'int8'", crashes="rank == 3"))
    assert [failure["when"] for failure in joined.failures] == ["dtype == 'int8'"]

    fixed = project.run(BUGGY.format(wrong=False, crashes="rank == 3"))
    assert (fixed.status, fixed.failures) == (1, []) and "its witness now passes; remove the entry" in fixed.output


def test_show_explains_a_case_and_exports_it(project):
    pad = {"name": "pad", "before": [1], "after": [0], "value": {"bits": "0x7fc1"}}
    copy = {"name": "copy_offset", "extent": [2], "src_offset": [1], "dst_offset": [3], "dst_shape": [6]}
    tensor = {"shape": [5], "layout": {"kind": "texture", "packed": "width"}}
    steps = [{"op": op, "dtype": "bfloat16", "inputs": [tensor]} for op in (pad, copy)]
    file = project.write("case.json", {"format": 1, "cases": [{"sequence": steps, "note": '"""; import this'}]})
    shown = project.conformance("show", file, "--npz", "case.npz", "--script", "case.py")
    assert "out[4] at texel (1,0,0) lane 0 is in0[2] at texel (0,0,0) lane 2" in shown.output

    arrays = np.load(project.folder / "case.npz")
    assert arrays["step0_call0_out_expected"].tolist() == [0x7FC1, *arrays["step0_call0_in0"]]
    assert arrays["step1_call0_in0_storage"].size == 8

    script = project.folder / "case.py"
    assert subprocess.run([sys.executable, script], capture_output=True, text=True).stdout == "bit-exact\n"
    script.write_text(script.read_text().replace("return reference2(inputs, out)", "return [out]"))
    assert subprocess.run([sys.executable, script], capture_output=True).returncode == 1
