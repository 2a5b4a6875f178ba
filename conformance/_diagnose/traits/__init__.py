"""Every trait that a trigger or a known failure may name. Their names are for good.

The basic ones also steer generation. Those here are only for telling what a bug depends on.
"""

from functools import lru_cache
from typing import Any

from tensor_conformance._diagnose.traits.dims import POSITIONS, dim_traits, position_traits
from tensor_conformance._diagnose.traits.history import history_traits
from tensor_conformance._diagnose.traits.movement import field_traits, movement_traits
from tensor_conformance._diagnose.traits.named import named_traits
from tensor_conformance._diagnose.traits.tensors import tensor_traits
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.names import names_in
from tensor_conformance._model.properties import moves_nothing
from tensor_conformance._model.traits import traits_of
from tensor_conformance.ops._base import Traits
from tensor_conformance.ops._steered import description_of

_REMEMBERED = 16  # each bug and each known failure asks about the case in hand


class CaseTraits(Traits):
    """Those of the whole case, and in `dims` those of each of its dims."""

    def __init__(self, traits: Traits, dims: list[Traits], case: Case | None = None) -> None:
        """Those from the report of a shard have no `case`."""
        super().__init__(traits)
        self.dims, self.case = dims, case

    @property
    def names(self) -> dict[str, Any]:
        """For a `when` that is an expression: all that a `where` may name, and the traits too."""
        names: dict[str, Any] = {}
        for trait, value in self.items():
            position, dot, name = trait.partition(".")
            if dot and position in POSITIONS:
                names.setdefault(position, {})[name] = value
            elif trait.isidentifier():
                names[trait] = value
        return names | names_in(self.case) if self.case else names


@lru_cache(_REMEMBERED)
def all_traits(steps: Steps) -> CaseTraits:
    """Of the last step. Where someone's op has a trait of one of these names, it keeps its meaning."""
    case = steps[-1]
    if case.op._names_its_operands:
        return CaseTraits(named_traits(case) | _of_any_case(steps), [], case)
    op, described = case.op.normalized(case._shapes), description_of(case.op, case._shapes)
    basic, dims = traits_of(steps), dim_traits(case, op, described)
    of_arguments = field_traits(op) | described.traits
    finer = of_arguments | tensor_traits(case) | movement_traits(case, op, described) | history_traits(steps)
    traits = basic | {name: value for name, value in finer.items() if name not in basic}
    return CaseTraits(traits | position_traits(dims, traits), dims, case)


def _of_any_case(steps: Steps) -> Traits:
    case = steps[-1]
    return {
        "earlier_steps": len(steps) - 1,
        "step_change": traits_of(steps)["step_change"] if steps[1:] else "none",
        "moves_nothing": moves_nothing(case),
        "one_element": sum(case._written_counts) == 1,
        "plain_copy": False,
        **history_traits(steps),
    }
