"""The engine by itself, on a clock that only the kernels move. Its seconds are so long that no real limit is near."""

from collections import Counter

import pytest

from tensor_conformance import Supports
from tensor_conformance._host.worker.target import of_class
from tensor_conformance._report.recorder import Recorder
from tensor_conformance._report.wording import closing
from tensor_conformance._run.engine import Engine
from tensor_conformance._run.events import Progress
from tensor_conformance._run.request import make_request
from tensor_conformance._run.result import Result
from tensor_conformance._run.work import Work
from tensor_conformance.backends.numpy import NumpyBackend

HOUR = 3600
OVERRUN = 30  # calls: a sequence that has begun runs to its end


class Run:
    """Each backend is given as the seconds that its call of some number takes."""

    def __init__(self, folder, *costs, is_right=True, **options):
        self.now, self.spent, self.events = 0, Counter(), []
        given = {"in_process": True, "no_corpus": True, "profile": "quick", "op": ("clone",), "shrink_time": 0}
        request = make_request(given | options, folder)
        backends = [self._backend(number, cost, is_right) for number, cost in enumerate(costs)]
        self.agendas = [request.agenda_for(of_class(backend, {}, in_process=True), backend) for backend in backends]
        self.engine, self.recorder = Engine(request, self.agendas, clock=lambda: self.now), Recorder(request)

    def _backend(self, number, cost, is_right):
        calls = Counter()

        def run(backend, *arguments):
            calls[number] += 1
            self.now += cost(calls[number])
            self.spent[number] += cost(calls[number])
            if is_right:
                NumpyBackend.run(backend, *arguments)

        rows = [Supports(ops=["clone"], dtypes=["int8"], max_rank=1)]
        return type(f"Timed{number}", (NumpyBackend,), {"capabilities": rows, "run": run})

    def take(self, events):
        for event in events:
            self.events.append(event)
            self.recorder.take(event)

    def report(self):
        self.take(self.engine.run())
        return self.recorder.finish()


def test_time_that_is_left_goes_to_the_jobs_that_were_cut(tmp_path):
    (whole,) = Run(tmp_path, lambda call: 0).report()["backends"]
    run = Run(tmp_path, lambda call: HOUR if call < 80 else 0, time=100 * HOUR)
    (backend,) = run.report()["backends"]
    assert any(event.cut_short for event in run.events if isinstance(event, Result))
    assert (backend["not_run"], backend["fingerprint"]) == ([], whole["fingerprint"])


def test_slow_backends_share_the_time_equally(tmp_path):
    run = Run(tmp_path, lambda call: HOUR, lambda call: HOUR, time=200 * HOUR)
    assert all(backend["not_run"] and backend["status"] == 0 for backend in run.report()["backends"])
    assert [seconds / HOUR for seconds in run.spent.values()] == pytest.approx([100, 100], abs=OVERRUN)


@pytest.mark.parametrize("slow", [0, 1])
def test_a_fast_backend_leaves_its_time_to_a_slow_one(tmp_path, slow):
    run = Run(tmp_path, lambda call: HOUR * (slow == 0), lambda call: HOUR * (slow == 1), time=100 * HOUR)
    assert [bool(backend["not_run"]) for backend in run.report()["backends"]] == [slow == 0, slow == 1]
    assert 100 <= run.now / HOUR < 100 + OVERRUN


def test_the_time_between_jobs_is_not_the_suites(tmp_path):
    run = Run(tmp_path, lambda call: 0, time=HOUR)
    run.take(run.engine.start())
    for job in run.agendas[0].jobs:
        run.now += HOUR
        run.take(run.engine.run_job(run.agendas[0], job))
    run.take(run.engine.finish())
    report = run.recorder.finish()
    assert (report["status"], report["backends"][0]["not_run"]) == (0, [])


def test_a_failure_is_an_event_before_its_diagnosis_and_outlasts_an_interrupt(tmp_path):
    run = Run(tmp_path, lambda call: 0, is_right=False, shrink_time=20)
    run.take(run.engine.start())
    progress = next(event for event in run.engine.run() if isinstance(event, Progress))
    assert [failure.trigger for failure in progress.result.failures.values()] == [None]
    run.take(run.engine.interrupt())
    report = run.recorder.finish()
    assert (report["status"], report["interrupted"], len(report["backends"][0]["failures"])) == (1, True, 1)


@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit])
def test_an_error_in_making_cases_costs_its_job_and_the_verdict(tmp_path, monkeypatch, error):
    def of(work, job, listed=Work.of):
        if job.stage == "search":
            raise error
        return listed(work, job)

    monkeypatch.setattr(Work, "of", of)
    report = Run(tmp_path, lambda call: 0).report()
    assert report["status"] == 2 and report["problems"][0].endswith(error.__name__)
    assert [stage["stage"] for stage in report["backends"][0]["stages"]] == ["boundaries", "sequences", "sizes"]


def test_a_slow_backend_gets_a_smaller_bound_and_fewer_large_cases_and_the_report_says_so(tmp_path):
    report = Run(tmp_path, lambda call: 1, profile="ci", skip=("search", "sequences")).report()
    (backend,) = report["backends"]
    seconds = {stage["stage"]: stage["seconds"] for stage in backend["stages"]}
    assert backend["status"] == 0 and seconds["sweep"] < 60 and 20 < seconds["sizes"] < 60
    assert 1 < int(backend["swept"][0]["bound"].rpartition("up to rank 1 and extent ")[2]) < 10
    assert "large cases did not run, as the backend is slow" in closing(report)
