"""One strategy per op: given a shape, it chooses the op's arguments and the shapes of its inputs."""

from tensor_conformance.strategies._ops import extract, place, reorder, reshape  # noqa: F401  (they register)
from tensor_conformance.strategies._ops.frame import STRATEGIES, Call, Frame

__all__ = ["STRATEGIES", "Call", "Frame"]
