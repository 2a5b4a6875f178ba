"""Everything that a run is asked to do, read and checked before anything starts."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tensor_conformance import layouts, ops
from tensor_conformance._backend import Backend, Unavailable
from tensor_conformance._dtypes import DTYPES
from tensor_conformance._errors import BadInput, unknown
from tensor_conformance._files.case_reader import SHIPPED_CORPUS, Stored, stored_in
from tensor_conformance._files.writing import require_writable
from tensor_conformance._suite import jobs
from tensor_conformance._suite import settings as settings_file
from tensor_conformance._suite.options import Options, fresh_seed
from tensor_conformance._suite.settings import Settings
from tensor_conformance._suite.sizes import is_left_out, require_within
from tensor_conformance._worker.host import Identity, identify
from tensor_conformance._worker.target import Target, default_names, parse
from tensor_conformance._worker.worker import InProcessWorker, Worker, identify_in_worker

# Of `--time`, for checking stored entries before the run. The rest are checked as their turn comes.
_CHECKING_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Agenda:
    """One backend, and the jobs that it is to run."""

    target: Target
    jobs: tuple[jobs.Job, ...]
    table: str | None = None  # the one of the settings that applies to it
    obstacle: Unavailable | BadInput | None = None  # met in importing it

    def open(self, options: Options, deadline: float = math.inf, backend_class: type[Backend] | None = None) -> Worker:
        """Raises `Unavailable` or `BadInput`."""
        if self.obstacle:
            raise self.obstacle
        if options.in_process:
            return InProcessWorker(self.target, strict=options.strict, deadline=deadline, backend_class=backend_class)
        return Worker(self.target, timeout=options.timeout, strict=options.strict, deadline=deadline)


@dataclass(frozen=True)
class Request:
    options: Options
    settings: Settings
    replays: tuple[jobs.Replay, ...]
    is_replay: bool  # nothing is generated
    started: float  # on the wall clock, which processes share
    agendas: tuple[Agenda, ...] = ()  # of the command; under pytest, each test class has its own

    def with_backends(self, names: Sequence[str]) -> "Request":
        """Those named, or else those of the settings, or else the default ones, which may be unavailable."""
        targets = [parse(name) for name in names] or self.settings.targets()
        targets = targets or [replace(parse(name), optional=True) for name in default_names()]
        distinct = {str(target): target for target in targets}.values()
        return replace(self, agendas=tuple(map(self.agenda_for, distinct)))

    def agenda_for(self, target: Target, backend_class: type[Backend] | None = None) -> Agenda:
        table, obstacle = self.settings.table_for(target.reference, target.class_name), None
        if table is None and self.settings.table.backend:
            try:
                table = self.settings.table_for(self._identify(self._prepared(target, None), backend_class).name)
            except (Unavailable, BadInput) as error:
                obstacle = error
        return Agenda(self._prepared(target, table), self._jobs(), table, obstacle)

    def unused_tables(self, agendas: Sequence[Agenda]) -> list[str]:
        names = [agenda.target.class_name for agenda in agendas]
        return self.settings.unused_tables([agenda.table for agenda in agendas], names)

    def _prepared(self, target: Target, table: str | None) -> Target:
        target = target if table is None else self.settings.applied_to(target, table)
        return replace(target, wrapper=self.options.wrapper or target.wrapper)

    def _identify(self, target: Target, backend_class: type[Backend] | None) -> Identity:
        if backend_class or self.options.in_process:
            return identify(target, backend_class)
        left = (self.options.time or math.inf) - (time.time() - self.started)
        return identify_in_worker(target, time.monotonic() + left)

    def _jobs(self) -> tuple[jobs.Job, ...]:
        options = self.options
        planned: list[jobs.Job] = list(self.replays)
        if not self.is_replay:
            planned += [*jobs.generated(options), *jobs.witnesses(self.settings.known, options)]
        if options.shard:
            index, count = options.shard
            planned = [job for job in planned if job.position % count == index - 1]
        return tuple(planned or [jobs.Job("nothing", 0)])


def make_request(
    given: Mapping[str, Any], folder: Path, replay: Sequence[Stored] | None = None, random_seed: int | None = None
) -> Request:
    """`given` options override the settings found from `folder`. With `replay`, only those entries run."""
    started = time.time()
    settings = settings_file.load(given.get("settings"), folder)
    values = {**settings.defaults(), **given}
    if values.get("seed") == "random":
        values["seed"] = fresh_seed() if random_seed is None else random_seed
    options = Options(**values)
    settings = replace(settings, known=()) if options.no_known else settings
    _require_known_names(options)
    for path in filter(None, (options.json, options.markdown, options.html, options.save)):
        require_writable(path, folder=path is options.save)
    if replay is not None:
        replays = jobs.replays(replay, prefix="replay", is_wanted=True)
    else:
        replays = [] if options.no_corpus else _corpus(settings)
        for witness in jobs.witnesses(settings.known, options):
            require_within(options, witness.known.origin, witness.known.witness)
    _check_entries([stored for job in replays if job.is_wanted for stored in job.entries], options, started)
    return Request(options, settings, tuple(replays), replay is not None, started)


def _require_known_names(options: Options) -> None:
    for what, names, valid in (
        ("op", options.op, ops._BY_NAME),
        ("dtype", options.dtype, DTYPES),
        ("layout", options.layout, layouts._BY_KIND),
    ):
        for name in names:
            if name not in valid:
                raise BadInput(unknown(what, name, valid))


def _check_entries(entries: Sequence[Stored], options: Options, started: float) -> None:
    for stored in entries:
        entry = stored.parse()
        if any(options.selects(op=step.op.name) for step in entry.steps) and not is_left_out(options, entry):
            require_within(options, entry.origin, entry.example())
        if options.time and time.time() - started > _CHECKING_SHARE * options.time:
            return


def _corpus(settings: Settings) -> list[jobs.Replay]:
    # Git keeps no empty folder, so a corpus that is not there yet is an empty one.
    own = stored_in([settings.corpus]) if settings.corpus and settings.corpus.exists() else []
    return [
        *jobs.replays(own, prefix="corpus", is_wanted=True),
        *jobs.replays(stored_in([SHIPPED_CORPUS]), prefix="shipped", is_wanted=False),
    ]
