"""What counts as a kill, against a worker that answers from a script."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.outcome import Fault, Outcome
from tensor_conformance._tools.mutate.hunt import FIRST_ROUND, Hunter
from tensor_conformance._tools.mutate.reach import Reach
from tensor_conformance.backends.vulkan import Shader, ShaderError

PATH = Path(__file__).resolve().parent / "user" / "clone.comp"
NARROW, WIDE = Shader(PATH, defines={"WIDTH": 1}), Shader(PATH, defines={"WIDTH": 4})
MUTANT = [SimpleNamespace(path=PATH)]
CASES = [(number,) for number in range(FIRST_ROUND + 10)]


class ScriptedWorker:
    def __init__(self, fails, is_damaged=False):
        self.fails, self.is_damaged = fails, is_damaged
        self.codes, self.runs = {}, []

    def call(self, method, function, codes):
        self.codes = codes

    def discard(self):
        self.codes, self.is_damaged = {}, False

    def run(self, steps):
        self.runs.append(steps)
        failed = self.is_damaged or self.fails(self, steps)
        return Outcome("failed", Fault("wrong_value", "no")) if failed else Outcome("passed")


def hunter(worker, changed_code=lambda mutant, shader: b"code"):
    compiler, usage = SimpleNamespace(changed_code=changed_code), SimpleNamespace(may_run=lambda *_: True)
    return Hunter(worker, Reach({NARROW: CASES, WIDE: CASES}), compiler, usage)


def test_the_last_case_of_the_last_variant_kills_and_then_goes_first():
    worker = ScriptedWorker(lambda worker, steps: WIDE in worker.codes and steps == CASES[-1])
    hunt = hunter(worker)
    assert hunt.judge(MUTANT).killer == CASES[-1]
    worker.runs.clear()
    assert hunt.judge(MUTANT).status == "killed"
    assert worker.runs == [CASES[-1]] * 3  # the mutant, the original, the mutant again


def test_an_earlier_mutants_damage_is_no_kill():
    verdict = hunter(ScriptedWorker(lambda worker, steps: False, is_damaged=True)).judge(MUTANT)
    assert (verdict.status, verdict.detail) == ("survived", f"passed {2 * len(CASES)} cases")


def test_a_failure_that_does_not_repeat_is_no_kill():
    assert hunter(ScriptedWorker(lambda worker, steps: len(worker.runs) == 1)).judge(MUTANT).status == "survived"


def test_a_case_that_fails_without_the_mutant_stops_the_run():
    with pytest.raises(BadInput, match="without any mutant"):
        hunter(ScriptedWorker(lambda worker, steps: True)).judge(MUTANT)


@pytest.mark.parametrize(("broken", "status"), [([NARROW], "survived"), ([NARROW, WIDE], "not_compiling")])
def test_a_compile_error_is_no_kill(broken, status):
    def changed_code(mutant, shader):
        if shader in broken:
            raise ShaderError("a.comp:1: error: no")
        return b"code"

    assert hunter(ScriptedWorker(lambda worker, steps: False), changed_code).judge(MUTANT).status == status
