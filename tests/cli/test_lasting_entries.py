"""Known failures that outlast another seed, another release of the runtime, and undefined behaviour."""

import json
import os
import tomllib
from dataclasses import replace

import numpy as np
import pytest

from tensor_conformance import Case, TensorSpec, ops
from tensor_conformance._check.outcome import Fault
from tensor_conformance._diagnose.condition import Condition
from tensor_conformance._diagnose.failure import Failure
from tensor_conformance._diagnose.known import Known, has_message
from tensor_conformance._diagnose.parts_alone import parts_alone
from tensor_conformance._diagnose.trigger import Trigger
from tensor_conformance._front.cli.fitting import Fitting, NeedsAPerson
from tensor_conformance._front.cli.proposals import Proposals
from tensor_conformance._host.worker.target import parse
from tensor_conformance._model.vocabulary import BUILT_IN
from tensor_conformance._report.summary import BackendSummary
from tensor_conformance._run.about import About
from tensor_conformance._run.agenda import Agenda
from tensor_conformance._run.settings import Settings, remove_known

HEADING = "[[tool.tensor-conformance.known]]"
QUICK = "--profile=quick", "--no-corpus"
# What it does to a flip of 3 or more elements is up to BUG, and to how many such calls there have been.
SOURCE = """
from pathlib import Path

class Mine(NumpyBackend):
    capabilities = [Supports(ops=["flip", "clone", "chain"], dtypes=["int8", "int32"], max_rank=2)]
    runtime_version = os.environ.get("VERSION", "1.4.2+git")

    def __init__(self, unroll=1, fast=False):
        pass

    def run(self, op, inputs, outputs):
        super().run(op, inputs, outputs)
        bugs = os.environ.get("BUG", "").split(",")
        if "flip" in [link.name for link in getattr(op, "ops", [op])] and inputs[0].shape[-1:] >= (3,):
            with Path("workers").open("a+") as workers:
                print(os.getpid(), file=workers, flush=True)
                workers.seek(0)
                bug = bugs[len(set(workers)) % len(bugs)]
            if bug == "wrong":
                outputs[0].storage.view("u1")[:1] ^= 1
            elif bug == "crash":
                os.abort()
            elif bug:
                raise ValueError(bug)
"""


def flip(count):
    return {
        "op": {"name": "flip", "dims": [0]},
        "dtype": "int8",
        "inputs": [{"shape": [count], "layout": {"kind": "buffer"}}],
    }


def entry(more="", kind='"wrong_value"'):
    return f"{HEADING}\nbackend = 'Mine'\nkind = {kind}\nreason = 'later'\nwitness = '{json.dumps(flip(3))}'\n{more}\n"


def replay(project, case, bug, options="", **variables):
    arguments = "-b", project.plugin(SOURCE) + options, "--shrink-time=0", f"--case={json.dumps(case)}"
    return project.conformance("replay", *arguments, env={**os.environ, "BUG": bug, **variables})


def written(project):
    return tomllib.loads((project.folder / "pyproject.toml").read_text())["tool"]["tensor-conformance"]["known"]


@pytest.mark.parametrize(
    ("bug", "options", "version", "is_known"),
    [
        ("wrong", ",unroll=2,fast=true", "1.4.2+git", True),
        ("axis 2 is not supported", ",fast=true,unroll=2", "1.5rc1", True),
        ("axis 2 is out of range", ",fast=true,unroll=2", "1.5", False),
        ("wrong", ",unroll=2", "1.5", False),
        ("wrong", ",unroll=2,fast=true", "1.10", False),
        ("wrong", ",unroll=2,fast=true", "", False),
    ],
)
def test_an_entry_is_for_its_kinds_message_options_and_versions(project, bug, options, version, is_known):
    more = "message = 'axis ... is not supported'\noptions = {unroll = 2, fast = true}\nversions = '>=1.4,<1.6'"
    project.write(
        "pyproject.toml", entry(f"{more}\nwhen = ['in0.size == 5', 'in0.size == 3']", "['error', 'wrong_value']")
    )
    run = replay(project, flip(5), bug, options, VERSION=version)
    assert (run.backend["counts"]["known"], run.backend["counts"]["failed"]) == (is_known, not is_known), run.output
    warnings = " ".join(run.report["warnings"])
    assert ("does not apply: it is for versions >=1.4,<1.6" in warnings) == (version in ("1.10", ""))
    assert ("do not apply to 'Mine,unroll=2'" in warnings) == (options == ",unroll=2")


def test_the_pieces_of_a_message_come_in_order_on_any_lines():
    assert has_message("Check failed:\n   rank == 3 (4 vs 3)", "failed: rank ... vs")
    assert not has_message("Check failed: rank == 3", "rank ... failed")


def test_an_entry_covers_its_op_in_a_chain_though_the_op_passes_alone(project):
    project.write("pyproject.toml", entry("when = 'in0.size >= 3'"))
    chain = flip(3) | {"op": {"name": "chain", "ops": [{"name": "clone"}, flip(3)["op"]]}}
    project.plugin(SOURCE.replace('"flip" in [', 'op.name == "chain" and "flip" in ['))
    arguments = "replay", "-b", "mine.py:Mine", "--shrink-time=0", f"--case={json.dumps(chain)}"
    for bug, status in ("wrong", "known"), ("another", "failed"):
        assert project.conformance(*arguments, env={**os.environ, "BUG": bug}).backend["counts"][status] == 1


@pytest.mark.parametrize(
    "links",
    [
        [ops.Permute([1, 2, 0]), ops.Clone(), ops.Transpose(0, 1), ops.Permute([0, 2, 1])],
        [ops.Slice([1, 0, None], [4, 5, None], [1, 2, -1]), ops.Slice([None, 1, 1], [None, 3, 5], [-1, 1, 2])],
        [ops.Reshape([20, 6]), ops.Reshape([120])],
        [ops.Pad([1, 0, 0], [0, 2, 0], 7), ops.Pad([1, 1, 0], [0, 1, 3], 7)],
    ],
)
def test_links_that_fuse_are_a_node_too(links):
    x, chain = np.arange(120, dtype="int32").reshape(4, 5, 6), ops.Chain(links)
    whole = [node.op for node in parts_alone(Case(chain, "int32", [TensorSpec(x.shape)])) if node._shapes == [x.shape]]
    assert any(np.array_equal(op.reference([x])[0], chain.reference([x])[0]) for op in whole)


def test_a_node_may_get_the_view_that_earlier_links_leave():
    chain = ops.Chain([ops.Transpose(0, 1), ops.Slice([1, None], [5, None], [2, -1]), ops.Reshape([8])])
    nodes = parts_alone(Case(chain, "int32", [TensorSpec([4, 5])]))
    (view,) = [node.inputs[0].layout for node in nodes if node.op.name == "reshape" and node._lead.layout.has_gaps]
    assert (view.strides, view.offset) == ((2, -5), 16)


@pytest.mark.parametrize(
    ("kind", "bug", "failures", "is_stale"),
    [
        ("['crash', 'wrong_value']", "wrong", [], False),
        ("'wrong_value'", "wrong,,,", [], False),
        ("'wrong_value'", "another", ["error"], False),
        ("'wrong_value'", "", [], True),
    ],
)
def test_an_entry_is_stale_only_if_its_witness_keeps_passing(project, kind, bug, failures, is_stale):
    project.write("pyproject.toml", entry("when = 'in0.size >= 3'", kind))
    arguments = "-b", project.plugin(SOURCE), *QUICK, "--shrink-time=0", "--op=flip", "--shard=2/1000"
    run = project.conformance("run", *arguments, env={**os.environ, "BUG": bug})
    assert ([failure["kind"] for failure in run.failures], bool(run.backend["stale_known"])) == (failures, is_stale)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_pruning_keeps_comments_and_layout(tmp_path, newline):
    first = f"{HEADING}\nreason = '''\n[not a heading]\n# nor a comment'''\n"
    first += "[tool.tensor-conformance.known.when]\nrank = 1\n"
    second, third = f"# on the second\n{HEADING}  # ours\nreason  =  'b'\n", f"{HEADING}\nwhen = [\n  'a',\n]\n"
    other, file = "[tool.other]\nknown = 1\n", tmp_path / "pyproject.toml"
    file.write_text("\n".join(["# top\n", first, second, other, third]), newline=newline)
    remove_known(file, [1, 3])
    assert file.read_bytes().decode() == "\n".join(["# top\n", second, other]).replace("\n", newline)


class Fitted:
    """A bug in flips of up to 200 elements, of which each failure has a trigger that is not exact."""

    def __init__(self, fails, fault=None):
        self.cases = {count: Case(ops.Flip([0]), "int8", [TensorSpec([count])]) for count in range(2, 200)}
        self.fault = fault or Fault("wrong_value", "1 element is wrong")
        self.outcomes = {case: self.fault.kind if fails(n) else "passed" for n, case in self.cases.items()}

    def failure(self, count, when):
        failure = Failure(self.fault, (self.cases[count],))
        failure.trigger = Trigger(Condition(when), failure.symptom, 9, 9, 50)
        return failure

    def entry(self, first, *leaks):
        return Fitting([first, *leaks], leaks, self.outcomes).entry(Known("Mine", (), "later", (), first.steps))

    def covered(self, *failures):
        known = self.entry(*failures)
        return [count for count, case in self.cases.items() if known.covers((case,))]


def test_an_entry_may_cover_some_cases_that_pass_and_says_how_many():
    bug = Fitted(lambda count: count >= 150 and count % 5)
    failure = bug.failure(151, "in0.size >= 150")
    assert bug.covered(failure) == [*range(150, 200)]
    assert bug.entry(failure).remark == "Of about 50 cases that it covers, 10 passed."


@pytest.mark.parametrize(
    ("kind", "least", "is_kept"), [("wrong_value", 140, True), ("crash", 140, False), ("wrong_value", 2, False)]
)
def test_a_condition_that_would_hide_much_gives_way_to_the_cases(kind, least, is_kept):
    bug = Fitted(lambda count: count >= 180, Fault(kind, "it failed"))
    assert bug.covered(bug.failure(180, f"in0.size >= {least}")) == ([*range(least, 200)] if is_kept else [180])


@pytest.mark.parametrize(("passes", "is_kept"), [(0, True), (9, False)])
def test_only_its_diagnosis_vouches_for_a_condition_in_an_op_that_was_not_run(passes, is_kept):
    bug = Fitted(lambda count: count >= 180)
    bug.outcomes, failure = {}, bug.failure(180, "in0.size >= 150")
    failure.trigger = replace(failure.trigger, passes=passes)
    failure.meet(bug.cases[7], "chain")
    assert bug.covered(failure) == [7, *(range(150, 200) if is_kept else [180])]


@pytest.mark.parametrize(
    ("kind", "diagnosed", "is_kept"),
    [("crash", 9, False), ("timeout", 9, False), ("crash", 40, True), ("error", 9, True)],
)
def test_cases_are_held_back_only_where_many_have_failed(kind, diagnosed, is_kept):
    bug = Fitted(lambda count: count >= 197, Fault(kind, "it failed"))
    bug.outcomes = {case: outcome for case, outcome in bug.outcomes.items() if not 64 < case.inputs[0].shape[0] < 197}
    failure = bug.failure(199, "in0.size > 64")
    failure.trigger = replace(failure.trigger, failures=diagnosed, passes=0)
    assert bug.covered(failure) == ([*range(65, 200)] if is_kept else [199])
    assert ("In its diagnosis, 40 failed" in bug.entry(failure).remark) == (diagnosed == 40)


def test_the_default_reason_tells_the_fault_in_whole_words(tmp_path):
    def reason(fault):
        bug, agenda = Fitted(lambda count: count >= 150, fault), Agenda(parse("numpy"), BUILT_IN, (), ())
        proposals, backend = Proposals(agenda, Settings(tmp_path), None), BackendSummary(About.of(agenda.target))
        backend.outcomes, backend.found = bug.outcomes, {"one": bug.failure(150, "in0.size >= 150")}
        proposals.revise(backend, ())
        return proposals.entries[0].reason.partition(": ")[2]

    assert reason(Fault("wrong_value", "1 is wrong", formula="swaps in0 and in1")) == "swaps in0 and in1"
    assert reason(Fault("error", "ValueError: " + "unsupported " * 30)).endswith(" unsupported ...")


def test_too_many_such_cases_need_a_person():
    bug = Fitted(lambda count: count % 3 == 0)
    failure = bug.failure(3, "in0.size >= 2")
    for count in range(3, 200, 3):
        failure.meet(bug.cases[count], "flip")
    with pytest.raises(NeedsAPerson, match="over 50 cases"):
        bug.entry(failure)


def test_a_case_just_outside_takes_away_the_clause_that_was_an_accident():
    bug = Fitted(lambda count: count >= 150)
    failures = bug.failure(150, "in0.size >= 150 and in0.size % 16 != 0"), bug.failure(160, "in0.size == 160")
    assert [condition.to_data() for condition in bug.entry(*failures).when] == ["in0.size >= 150"]


def test_an_error_that_no_condition_fits_is_known_by_its_words():
    bug = Fitted(lambda count: count % 3 == 0, Fault("error", "ValueError: no kernel for int8 at [3, 1], step 12"))
    known = bug.entry(bug.failure(3, "in0.size >= 2"))
    assert (known.when, known.only) == ((Condition(),), ("ValueError",))
    assert known.is_like(Fault("error", "ValueError: no kernel for float16 at [6], step 1"))
    assert not known.is_like(Fault("error", "ValueError: bad axis"))


LONG_OPENING = "RuntimeError: " + "the session could not run a node of the compiled graph; " * 3


@pytest.mark.parametrize("opening", [LONG_OPENING, "RuntimeError: cannot lower this flip\ncaused by ValueError: "])
def test_an_entry_for_a_whole_op_has_all_the_words_that_tell_its_bug_from_another(opening):
    bug = Fitted(lambda count: count % 3 == 0, Fault("error", opening + "stride 3 is odd"))
    known = bug.entry(bug.failure(3, "in0.size >= 2"))
    assert known.when == (Condition(),) and known.is_like(Fault("error", opening + "stride 9 is odd"))
    assert not known.is_like(Fault("error", opening + "the tile is too wide"))


def test_words_that_tell_only_by_their_place_do_not_stand_for_a_whole_op():
    words = "AddressSanitizer: heap-buffer-overflow src/flip.c:12 in run"
    bug = Fitted(lambda count: count % 3 == 0, Fault("crash", words, last_words=words))
    assert bug.covered(bug.failure(3, "in0.size >= 2")) == [3]


@pytest.mark.slow
def test_accept_ends_with_one_entry_for_a_crash_that_is_sometimes_wrong_data(project):
    source = SOURCE.replace(', "chain"', "")
    arguments, env = ("-b", project.plugin(source), *QUICK), {**os.environ, "BUG": "crash,wrong"}
    accepted = project.conformance("accept", *arguments, "--shrink-time=4", "--seeds=1", env=env)
    assert accepted.status == 0, accepted.output
    (known,) = written(project)
    assert (known["kind"], known["options"], known["versions"]) == (["crash", "wrong_value"], {}, ">=1.4")
    assert project.conformance("run", *arguments, "--seed=5", env=env).status == 0

    pruned = project.conformance("accept", *arguments, "--prune")
    assert (pruned.status, (project.folder / "pyproject.toml").read_text()) == (0, ""), pruned.output


def test_pruning_ends_with_what_it_did_and_the_status(project):
    project.write("pyproject.toml", entry("when = 'in0.size >= 3'"))
    quickly = *QUICK, "--op=flip", "--skip=sweep", "--skip=sizes", "--skip=sequences", "--in-process"
    done = project.conformance("accept", "-b", project.plugin(SOURCE), *quickly, "--prune")
    did, status = done.output.splitlines()[-2:]
    assert (done.status, did) == (0, "Known failures: 0 added, 1 removed.") and status.startswith("Status 0: Conforms")


@pytest.mark.slow
def test_no_entry_is_pruned_that_an_unavailable_backend_may_need(project):
    source = SOURCE.replace("        pass\n", "        if fast:\n            raise Unavailable('no device')\n")
    backend = project.plugin("from tensor_conformance import Unavailable\n" + source)
    project.write("pyproject.toml", entry("when = 'in0.size >= 3'"))
    done = project.conformance("accept", "-b", backend, "-b", f"{backend},fast=true", *QUICK, "--op=flip", "--prune")
    assert done.status and "its witness now passes" in " ".join(done.output.split()), done.output
    assert len(written(project)) == 1


def test_what_later_runs_show_of_a_bug_joins_its_entry(tmp_path):
    bug, agenda = Fitted(lambda count: count >= 150), Agenda(parse("numpy"), BUILT_IN, (), ())
    proposals, backend = Proposals(agenda, Settings(tmp_path), None), BackendSummary(About.of(agenda.target))
    backend.outcomes = bug.outcomes
    first, leak = bug.failure(150, "in0.size >= 150 and in0.size % 16 != 0"), bug.failure(160, "in0.size == 160")
    crash = Failure(Fault("flaky", "crash: killed"), first.steps)
    for found, is_news in ([first], True), ([leak], True), ([crash], True), ([], False):
        backend.found = {failure.id: failure for failure in found}
        assert proposals.revise(backend, ()) == is_news
    (known,) = proposals.entries
    assert (known.kinds, known.when) == (("crash", "wrong_value"), (Condition("in0.size >= 150"),))
    assert not proposals.need_a_person()
