"""The base of backends that compile a program for each case."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.constants import constants_of
from tensor_conformance._model.backend import Backend, Hooks, Refused, Unsupported
from tensor_conformance._model.call_context import context_of
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.tensor import Tensor
from tensor_conformance.ops import Op

Program = Callable[[Sequence[Tensor], Sequence[Tensor]], object]

# The programs that are kept: a few batches, since shrinking comes back to cases, and at least a long sequence's.
_KEPT_BATCHES, _LEAST_KEPT = 4, 256


class CompiledBackend(Backend):
    """Write `compile` in place of `run`. The suite compiles ahead, and keeps a program for all passes of its case."""

    batch: int = 50
    """The most cases that `compile` takes at once. Read after `setup`."""

    def compile(self, cases: Sequence[Case]) -> Sequence[Program | Unsupported | Refused]:
        """One result a case: a function `program(inputs, outputs)` that fills the outputs, or an `Unsupported`.

        The program of a case whose inputs have `symbols` is also called at other sizes. An invalid case, which has
        `broken`, gets a `Refused`, or a program that raises one.
        """
        raise NotImplementedError(f"{type(self).__name__} has no compile(cases) method")

    def run(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Calls the program of the case that the suite is running."""
        context, programs = context_of(self), _programs_of(self)
        uses = programs.uses_of(context.case, context.steps)
        if uses not in programs:
            _compile(self, [uses])
        program = programs[uses] = programs.pop(uses)  # now the latest to be used
        if isinstance(program, Exception):
            if not isinstance(program, (Unsupported, Refused)):
                del programs[uses]  # to learn whether an error comes again, it must be compiled again
            raise program
        return program(inputs, outputs)  # type: ignore[return-value]  # a result given back is a mistake worth a hint

    def _suite_hooks(self) -> Hooks:
        return super()._suite_hooks()._replace(expect=partial(_expect, self), batch=self.batch, compiles=True)


class Programs(dict[Steps, Program | Exception]):
    """What a backend has compiled, by the cases that use it, the least recently used first.

    Only the steps of one sequence share a program, so that the sequence is all that it takes to repeat a failure.
    """

    _steps: Steps = ()
    _uses: Mapping[Case, Steps] = {}

    def uses_of(self, case: Case, steps: Steps) -> Steps:
        if steps is not self._steps:
            for uses in self._uses.values():
                if uses[1:]:  # it may remember the sizes that it has run at
                    self.pop(uses, None)
            self._steps, self._uses = steps, {step: uses for uses in by_program(steps) for step in uses}
        return self._uses.get(case, (case,))


def by_program(steps: Steps) -> list[Steps]:
    """The different cases among the steps, with those together that one program serves."""
    groups: dict[Hashable, list[Case]] = {}
    for case in dict.fromkeys(steps):
        key = (case._program, *(data.tobytes() for data in constants_of(case).values())) if case._sizes else case
        groups.setdefault(key, []).append(case)
    return list(map(tuple, groups.values()))


def _programs_of(backend: CompiledBackend) -> Programs:
    return context_of(backend).kept(Programs)


def _expect(backend: CompiledBackend, work: Sequence[Steps]) -> int:
    programs, wanted = _programs_of(backend), dict.fromkeys(uses for steps in work for uses in by_program(steps))
    for uses in wanted.keys() & programs.keys():
        programs[uses] = programs.pop(uses)
    missing = [uses for uses in wanted if uses not in programs]
    for start in range(0, len(missing), backend.batch):
        _compile(backend, missing[start : start + backend.batch])
    return len(work)


def _compile(backend: CompiledBackend, wanted: list[Steps]) -> None:
    """An exception for several cases belongs to none of them, and goes to the caller."""
    results: Sequence[Program | Exception]
    cases = [uses[0] for uses in wanted]
    try:
        results = _checked(backend, backend.compile([case._sent for case in cases]), len(cases))
    except BadInput:
        raise
    except Exception as error:
        if len(cases) > 1:
            raise
        results = [error]
    programs = _programs_of(backend)
    programs.update(zip(wanted, results, strict=True))
    while len(programs) > max(_KEPT_BATCHES * backend._suite_hooks().batch, _LEAST_KEPT):
        del programs[next(iter(programs))]


def _checked(backend: CompiledBackend, returned: object, count: int) -> list[Program | Unsupported | Refused]:
    rule = f"backend {backend.name}: compile must give a program or an Unsupported(reason) for each case"
    if not isinstance(returned, Iterable):
        raise BadInput(f"{rule}, in a list, not {returned!r:.60}")
    results = list(returned)
    if len(results) != count:
        raise BadInput(f"{rule}, and gave {len(results)} results for {count} cases")
    for result in results:
        if result in (Unsupported, Refused) or not (callable(result) or isinstance(result, (Unsupported, Refused))):
            raise BadInput(f"{rule}, not {result!r:.60}")
    return results
