"""Everything that a run is asked to do, read and checked before anything starts."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tensor_conformance import ops
from tensor_conformance._case import Steps
from tensor_conformance._errors import BadInput, unknown
from tensor_conformance._files import settings as settings_file
from tensor_conformance._files.case_reader import SHIPPED_CORPUS, read_paths
from tensor_conformance._files.entry import Entry
from tensor_conformance._files.settings import Settings
from tensor_conformance._files.writing import require_writable
from tensor_conformance._suite import jobs
from tensor_conformance._suite.options import Options, fresh_seed
from tensor_conformance._worker.target import Target, default_names, parse


@dataclass(frozen=True)
class Request:
    options: Options
    settings: Settings
    jobs: tuple[jobs.Job, ...]
    started: float  # on the wall clock, which processes share
    targets: tuple[Target, ...] = ()  # under pytest, each test class names its own

    def prepared(self, target: Target) -> Target:
        target = self.settings.applied_to(target)
        return replace(target, wrapper=self.options.wrapper or target.wrapper)

    def with_backends(self, names: Sequence[str]) -> "Request":
        """Those named, or else those of the settings, or else the default ones, which may be unavailable."""
        targets = [parse(name) for name in names] or self.settings.targets()
        targets = targets or [replace(parse(name), optional=True) for name in default_names()]
        return replace(self, targets=tuple({str(target): self.prepared(target) for target in targets}.values()))


def make_request(
    given: Mapping[str, Any], folder: Path, replay: Sequence[Entry] | None = None, random_seed: int | None = None
) -> Request:
    """`given` options override the settings found from `folder`. With `replay`, only those entries run."""
    started = time.time()
    settings = settings_file.load(given.get("settings"), folder)
    values = {**settings.defaults(), **given}
    if values.get("seed") == "random":
        values["seed"] = fresh_seed() if random_seed is None else random_seed
    options = Options(**values)
    settings = replace(settings, known=()) if options.no_known else settings
    for name in options.op:
        if name not in ops._BY_NAME:
            raise BadInput(unknown("op", name, ops._BY_NAME))
    for path in filter(None, (options.json, options.markdown, options.html, options.save)):
        require_writable(path, folder=path is options.save)
    if replay is not None:
        planned = jobs.replays(replay, options.op, prefix="replay", is_wanted=True)
    else:
        planned = [] if options.no_corpus else _corpus(settings, options)
        planned += jobs.generated(options.op) + jobs.witnesses(settings.known, options.op)
    for job in planned:
        if isinstance(job, jobs.Witness):
            require_within(options, job.known.origin, job.known.witness)
        elif isinstance(job, jobs.Replay) and job.is_wanted and not is_left_out(options, job.entry):
            require_within(options, job.entry.origin, job.entry.example())
    if options.shard:
        index, count = options.shard
        planned = [job for job in planned if job.position % count == index - 1]
    return Request(options, settings, tuple(planned), started)


def is_left_out(options: Options, entry: Entry) -> bool:
    return bool(options.max_elements and max(case._elements() for case in entry.example()) > options.max_elements)


def past_size_limit(options: Options, origin: str, steps: Steps) -> str | None:
    """The refusal, if there is one."""
    for case in steps:
        if case._largest() > options.size_limit:
            return (
                f"{origin}: {case} takes {case._largest():,} elements, padding counted, "
                f"which is past the size limit of {options.size_limit:,} (--size-limit)"
            )
    return None


def require_within(options: Options, origin: str, steps: Steps) -> None:
    if refusal := past_size_limit(options, origin, steps):
        raise BadInput(refusal)


def _corpus(settings: Settings, options: Options) -> list[jobs.Job]:
    # Git keeps no empty folder, so a corpus that is not there yet is an empty one.
    own = read_paths([settings.corpus]) if settings.corpus and settings.corpus.exists() else []
    return [
        *jobs.replays(own, options.op, prefix="corpus", is_wanted=True),
        *jobs.replays(read_paths([SHIPPED_CORPUS]), options.op, prefix="shipped", is_wanted=False),
    ]
