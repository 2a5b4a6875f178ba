"""Sees a write to an input even if it is undone, as one to weights in flash or in a mapped file could not be.

The input's pages become a private mapping of a file that holds the same bytes. The system then tells which of them it
has had to copy. Unlike a protected page, that kills nothing and names the operand.
"""

import os
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.sizes import rounded_up
from tensor_conformance._check import pages
from tensor_conformance._check.call import Place
from tensor_conformance._check.fences import LEAST_ROOM
from tensor_conformance._check.plan import Plan
from tensor_conformance._model.backend import Violation

WROTE_BACK = "and left it as it was"  # ends the message


class ReadOnlyInputs:
    def __init__(self) -> None:
        self._file = os.memfd_create("inputs")
        weakref.finalize(self, os.close, self._file)

    @contextmanager
    def watching(self, plan: Plan, places: Sequence[Place | None]) -> Iterator[None]:
        """Raises `Violation`. The places are filled already, and each starts a page, as in the pass `BEFORE`."""
        written, watched = {region.number for region in plan.outputs}, {}
        for region, place in zip(plan.allocations, places, strict=True):
            if place and region.number not in written and 0 < region.storage_bytes <= LEAST_ROOM:
                # A short place is part of a pen, which has the rest of its last page.
                count = rounded_up(region.storage_bytes, pages.PAGE)
                own, at = np.lib.stride_tricks.as_strided(place[0], (count,), (1,)), region.number * LEAST_ROOM
                os.pwrite(self._file, own.data, at)
                pages.map_privately(own, self._file, at)
                watched[region.name] = own, at
        yield
        # Any lasting change is for the other checks to describe.
        if names := [name for name, (own, at) in watched.items() if self._is_restored(own, at)]:
            raise Violation("input_modified", f"wrote to {' and '.join(names)}, which is read-only, {WROTE_BACK}")

    def _is_restored(self, own: Array, at: int) -> bool:
        return bool(pages.own_copies(own).size) and own.tobytes() == os.pread(self._file, own.nbytes, at)
