"""One run on several machines: as shards that are merged, and through xdist's gateways."""

import json
import subprocess
import sys
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from tensor_conformance._front.cli import main

from ..conftest import Project

PLUGIN = """
class Mine(NumpyBackend):
    capabilities = [Supports(ops=["clone", "flip"], dtypes=["int8"], max_rank=int(os.environ.get("RANK", 2)))]

    def __init__(self, gpu="any"):
        self.gpu = gpu

    def setup(self):
        with open("devices", "a") as file:
            print(self.gpu, os.environ.get("VISIBLE"), file=file)

    def run(self, op, inputs, outputs):
        if op.name == "clone" or not os.environ.get("BROKEN"):
            super().run(op, inputs, outputs)
"""
QUICK = "--profile=quick", "--shrink-time=1"
# Execnet's own server, on a port that the system chooses.
SERVER = """
import execnet, execnet.script.socketserver as server
server.execmodel = execnet.gateway_base.get_execmodel("thread")
listening = server.bind_and_listen(("127.0.0.1", 0), server.execmodel)
print("port", listening.getsockname()[1], flush=True)
server.startserver(listening)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("machines"))
    project.plugin(PLUGIN)
    return project


@pytest.fixture(scope="module")
def whole(project):
    return project.conformance("run", "-b", "mine.py:Mine", *QUICK).backend


@pytest.fixture(scope="module")
def shards(project):
    return [project.conformance("run", "-b", "mine.py:Mine", *QUICK, f"--shard={n}/2").report for n in (1, 2)]


@pytest.fixture
def merge(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def merge(reports, *options):
        for number, report in enumerate(reports):
            (tmp_path / f"{number}.json").write_text(json.dumps(report))
        paths = [f"{number}.json" for number in range(len(reports))]
        done = CliRunner().invoke(
            main, ["merge", *paths, "--json=all", "--html=page", *options], catch_exceptions=False
        )
        return done, (tmp_path / "all").exists() and json.loads((tmp_path / "all").read_text())["backends"][0]

    return merge


def with_backend(report, **fields):
    return report | {"backends": [report["backends"][0] | fields]}


def test_merged_shards_are_the_whole_run(merge, shards, whole):
    done, merged = merge(shards[::-1])
    assert done.exit_code == 0, done.output
    for field in "fingerprint", "counts", "matrix", "never_ran", "unjudged_ops", "declared", "label":
        assert merged[field] == whole[field], field
    assert merged["coverage"]["covered_pairs"] == whole["coverage"]["covered_pairs"]
    assert merge(shards, "--min-coverage=100")[0].exit_code == (2 if whole["coverage"]["gaps"] else 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", *QUICK, "--no-corpus"], "differ in --no-corpus"),
        (["run", *QUICK, "--settings=other.toml"], "differ in corpus"),
        (["replay"], "differ in command"),
    ],
)
def test_shards_that_dealt_out_other_jobs_do_not_merge(project, merge, shards, arguments, message):
    case = {"op": {"name": "clone"}, "dtype": "int8", "inputs": [{"shape": [2]}]}
    project.write("more/one.json", {"format": 1, "cases": [case]})
    project.write("other.toml", '[tool.tensor-conformance]\ncorpus = "more"\n')
    other = project.conformance(*arguments, "-b", "mine.py:Mine", "--shard=2/2").report
    done, _ = merge([shards[0], other])
    assert (done.exit_code, message in done.output) == (2, True), done.output


def test_shards_with_other_rows_do_not_merge(project, merge, shards, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    done, _ = merge([shards[0], project.conformance("run", "-b", "mine.py:Mine", *QUICK, "--shard=2/2").report])
    assert (done.exit_code, "declared other capabilities" in done.output) == (2, True), done.output


def test_a_failure_in_any_shard_is_the_verdict_and_is_shown_once(project, merge, shards, monkeypatch):
    monkeypatch.setenv("BROKEN", "1")
    failing = project.conformance("run", "-b", "mine.py:Mine", *QUICK, "--shard=2/2").report
    [failure] = failing["backends"][0]["failures"]
    for first in shards[0], with_backend(shards[0], failures=[failure]):
        done, merged = merge([first, failing])
        (shown,) = merged["failures"]
        assert (done.exit_code, shown["cases"], len(merged["bugs"])) == (1, failure["cases"], 1)
        assert "FAILED unwritten in flip" in done.output


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (None, "incomplete: there is no report of shard 2/2"),
        ({"shard": "1/2"}, "are both shard 1/2"),
        ({"shard": "2/3"}, "differ in number of shards: 2 and 3"),
        ({"seed": 5}, "differ in seed: 0 and 5"),
        ({"shard": None}, "had no --shard"),
        ({"version": "0.0.1"}, "another release wrote it"),
        ({"part": "AAAA"}, "is damaged"),
        ({"backends": [{}]}, "1.json: backends[0].options: is missing"),
        ({"interrupted": True}, "interrupted, so this report is partial"),
        ({"problems": ["its process died"]}, "shard 2: its process died"),
    ],
)
def test_what_is_not_one_whole_run_is_never_green(merge, shards, second, message):
    done, _ = merge([shards[0], shards[1] | second] if second else shards[:1])
    assert (done.exit_code, message in done.output) == (2, True), done.output


@pytest.mark.slow
def test_remote_gateways_give_one_report_of_the_same_cases_with_a_gpu_each(project, whole):
    places = ", ".join(f'{{ options = {{ gpu = {n} }}, environment = {{ VISIBLE = "{n}" }} }}' for n in (4, 5))
    project.write("gpus.toml", f"[tool.tensor-conformance.backend.Mine]\nprocesses = [{places}]")
    test = "from tensor_conformance.testing import *\nclass Test(ConformanceSuite):\n    backend = 'mine.py:Mine'"
    project.write("test_mine.py", test)
    (project.folder / "devices").unlink()
    with ExitStack() as stack:
        gateways = []
        for _ in range(2):
            server = subprocess.Popen([sys.executable, "-c", SERVER], cwd=project.folder, stdout=subprocess.PIPE)
            stack.enter_context(server)
            stack.callback(server.kill)
            port = next(line for line in server.stdout if line.startswith(b"port")).split()[1].decode()
            gateways += ["--tx", f"socket=127.0.0.1:{port}//chdir={project.folder}"]
        options = "--conformance-profile=quick", "--conformance-settings=gpus.toml", "--maxschedchunk=1"
        options += "--conformance-op=clone", "--conformance-op=flip", "--conformance-layout=buffer"  # fewer idle items
        done = project.pytest("--dist=load", *gateways, *options)
    assert done.status == 0, done.output
    assert (len(done.report["backends"]), done.backend["fingerprint"]) == (1, whole["fingerprint"])
    assert set((project.folder / "devices").read_text().splitlines()) == {"4 4", "5 5"}
