"""What a run says of its sweep, and that running many cases at once loses nothing."""

import pytest

ONLY_THE_SWEEP = "--no-corpus", "--skip", "search", "--skip", "sequences", "--skip", "sizes", "--shrink-time", 0
MINE = """
    class Mine(Backend):
        capabilities = [Supports(ops=["clone"], dtypes=["int32"], min_rank=1, max_rank=1, layouts=[layouts.Buffer()])]

        def run(self, op, inputs, outputs):
            x = inputs[0].numpy()
            self.reached("any")
            if x.shape == (103,):
                {}
            outputs[0].assign(x)
"""


def run(project, fault, *arguments):
    return project.conformance("run", "-b", project.plugin(MINE.format(fault)), *ONLY_THE_SWEEP, *arguments)


def test_a_run_states_its_bound(project):
    finished = run(project, "pass")
    assert "swept: every clone up to rank 1 and extent 130 (dense int32)\n" in finished.output
    bound = {"op": "clone", "variant": "dense int32", "bound": "every clone up to rank 1 and extent 130"}
    assert (finished.status, finished.backend["swept"]) == (0, [{**bound, "exceptions": 0}])
    assert finished.backend["paths"][0]["cases"] >= finished.backend["counts"]["passed"]


def test_a_declined_case_is_an_exception_to_the_bound(project):
    assert "but 1 of those cases did not run or were known failures" in run(project, "raise Unsupported").output


def test_an_exception_is_to_the_bound_of_its_own_variant(project):
    plugin = project.plugin(
        MINE.format("if x.itemsize == 1: raise Unsupported").replace('["int32"]', '["int32", "int8"]')
    )
    swept = project.conformance("run", "-b", plugin, *ONLY_THE_SWEEP).backend["swept"]
    assert {entry["variant"]: entry["exceptions"] for entry in swept} == {"dense int32": 0, "dense int8": 1}


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("return", "unwritten"),
        ("os.abort()", "crash"),
        ("time.sleep(60)", "timeout"),
        ("raise ValueError", "error"),
        ("x[0] += not os.path.exists('once'); open('once', 'w')", "flaky"),
    ],
)
def test_a_failure_among_many_cases_is_put_down_to_its_own(project, fault, kind):
    finished = run(project, fault, "--timeout", 1, *(["--shrink-time", 1] if kind == "flaky" else []))
    assert (finished.status, finished.backend["swept"]) == (1, [])
    assert [(f["kind"], f["cases"][0]["inputs"][0]["shape"]) for f in finished.failures] == [(kind, [103])]
    assert finished.backend["counts"]["failed"] == 1 and finished.backend["counts"]["passed"] >= 130


def test_a_skipped_sweep_states_no_bound(project):
    finished = run(project, "return", "--skip", "sweep")
    assert (finished.status, finished.backend["swept"]) == (0, [])
    assert "without search and sequences and sizes and sweep" in finished.last_line
