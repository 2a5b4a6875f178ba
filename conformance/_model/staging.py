"""What the suite tells a backend that copies its tensors to a device: where they lie, and how to make the call."""

from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import NamedTuple

from tensor_conformance._basics.dtypes import Array

# Bytes. Sparse memory is copied in such pieces.
PIECE = 1 << 12


class Setting(IntEnum):
    """One in which a GPU kernel is called and must be right. Each is a pass, by the number that a watcher is told."""

    BUSY_STREAM = -5  # the current stream is not the default one, and is still bringing the inputs
    OTHER_DEVICE = -6  # the current device is not that of the tensors
    REPLAY = -7  # the call is captured in a graph, which is then replayed on other contents


class Staging(NamedTuple):
    """Of one call. The default is an ordinary pass."""

    # The allocations that end at a fence, or start at one, each by the id of its `base`.
    fenced: Collection[int] = ()
    starts_at_fence: bool = False
    touch: str = ""  # the message for a touch of one
    setting: Setting | None = None
    holds_other_streams: bool = False  # beside the busy one, and for longer
    decoy: Sequence[Array] = ()  # valid bytes for each allocation, which it holds until its own arrive


class Sparse(NamedTuple):
    """The memory around a tensor past 32 bits, described so that a device can make its own in place of a copy.

    It holds zeros, but for `period` over and over in `filled`, and for the `pieces`. All are in bytes of `memory`.
    """

    memory: Array
    needed: Sequence[range]  # which a right kernel may touch
    pieces: Array  # their numbers
    filled: range = range(0)
    period: Array | None = None
    landing: Sequence[range] = ()  # where an offset that has wrapped points. It need not be there
