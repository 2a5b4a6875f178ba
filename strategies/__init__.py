"""Hypothesis strategies for the geometry of data movement, and the boundary cases, for use in your own tests."""

from tensor_conformance.strategies._public import (
    boundaries,
    cases,
    offsets,
    packings,
    permutations,
    sequences,
    shapes,
)

__all__ = ["boundaries", "cases", "offsets", "packings", "permutations", "sequences", "shapes"]
