"""Every trait that a trigger or a known failure may name. Their names are for good.

The basic ones also steer generation. Those here are only for telling what a bug depends on.
"""

from functools import lru_cache

from tensor_conformance._diagnose.traits.arguments import argument_traits
from tensor_conformance._diagnose.traits.dims import dim_traits, position_traits
from tensor_conformance._diagnose.traits.history import history_traits
from tensor_conformance._diagnose.traits.movement import movement_traits
from tensor_conformance._diagnose.traits.tensors import tensor_traits
from tensor_conformance._model.case import Steps
from tensor_conformance._model.traits import traits_of
from tensor_conformance.ops._base import Traits

_REMEMBERED = 16  # each bug and each known failure asks about the case in hand


class CaseTraits(Traits):
    """Those of the whole case, and in `dims` those of each of its dims."""

    def __init__(self, traits: Traits, dims: list[Traits]) -> None:
        super().__init__(traits)
        self.dims = dims


@lru_cache(_REMEMBERED)
def all_traits(steps: Steps) -> CaseTraits:
    """Of the last step. Where someone's op has a trait of one of these names, it keeps its meaning."""
    case = steps[-1]
    op = case.op.normalized(case._shapes)
    basic, dims = traits_of(steps), dim_traits(case, op)
    finer = argument_traits(case, op) | tensor_traits(case) | movement_traits(case, op) | history_traits(steps)
    traits = basic | {name: value for name, value in finer.items() if name not in basic}
    return CaseTraits(traits | position_traits(dims, traits), dims)
