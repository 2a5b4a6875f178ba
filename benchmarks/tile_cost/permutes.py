"""measured.csv holds 36 rows of the table in tenstorrent/tt-metal pull request 17048 (Tenstorrent, Apache-2.0)."""

import csv
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np

from tensor_conformance import layouts, ops
from tensor_conformance.backends.tile import WORMHOLE, Placement, Program
from tensor_conformance.backends.tile._host.plan import Route, Step, plan
from tensor_conformance.backends.tile._host.pricing import build_programs


@dataclass(frozen=True)
class Permute:
    dims: tuple[int, ...]
    shape: tuple[int, ...]
    variant: str
    ns: int

    report = "permutes"
    chip = WORMHOLE
    clear_ratio = 1.1  # from which one variant counts as the winner

    def __str__(self) -> str:
        return f"{list(self.shape)} by {list(self.dims)}: {self.variant}"

    @property
    def task(self) -> tuple[object, ...]:
        return self.dims, self.shape

    def programs(self) -> list[Program]:
        source, target = (
            Placement(WORMHOLE, shape, np.dtype(ml_dtypes.bfloat16), layouts.Tiled())
            for shape in (self.shape, tuple(self.shape[dim] for dim in self.dims))
        )
        (route,) = plan(ops.Permute(self.dims, pad_value=0), [source], [target], self.variant)
        sources = [source, *(step.result for step in route.steps)]
        return [_program_of(*pair) for pair in zip(sources, route.steps, strict=False)]


def load_permutes() -> list[Permute]:
    """Two for each row: the chain of transposes, then the generic kernel."""
    with Path(__file__).with_name("measured.csv").open() as file:
        return [
            Permute(tuple(json.loads(row["permutation"])), tuple(json.loads(row["shape"])), variant, int(row[column]))
            for row in csv.DictReader(file)
            for variant, column in (("recursive", "old_ns"), ("generic", "new_ns"))
        ]


@cache
def _program_of(source: Placement, step: Step) -> Program:
    """Many chains share a step."""
    return build_programs([Route(0, 0, [step])], [source])[0]
