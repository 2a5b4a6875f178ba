"""Makes cases that have one given feature, so that nothing which a row declares is left to the luck of the search."""

from collections.abc import Iterator
from itertools import chain, count

from tensor_conformance._basics.sizes import SMALL
from tensor_conformance._model.case import Case
from tensor_conformance._model.properties import writes_something
from tensor_conformance.ops import Op
from tensor_conformance.ops._links import Composite, is_conversion
from tensor_conformance.ops._retyping import goes
from tensor_conformance.ops._steered import forms_keyword
from tensor_conformance.strategies import _claims as claims
from tensor_conformance.strategies._claims import Feature
from tensor_conformance.strategies._dense_cases import heavy_cases, light_cases
from tensor_conformance.strategies._invalid_cases import enumerated
from tensor_conformance.strategies._past_32_bits import sparse_cases
from tensor_conformance.strategies._settings import (
    ALIASING,
    ALLOCATION,
    CONSTANTS,
    FORM,
    INDEX_DTYPE,
    PROGRAM,
    SYMBOLS,
    Setting,
)
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._steering import admitted, steered

_PLAIN_DRAWS = 12
_SMALL_DRAWS = 300  # before cases of any size are tried


def is_open(space: Space, feature: Feature) -> bool:
    """Whether the keywords of the space's row allow a case with the feature. Its `where` may still refuse them all."""
    return any(_settings_with(space, feature))


def admits_readily(space: Space) -> bool:
    """Whether a few plain draws get past the `where`. It is a cheap way to choose where to search."""
    choices = space.fixed_choices("readily")
    return any(map(space.admits, filter(None, (space.draw(choices, SMALL) for _ in range(_PLAIN_DRAWS)))))


def case_with(space: Space, feature: Feature, number: int) -> Case | None:
    """An admitted one, if any can be found. Each `number` starts afresh, and may find another way past the `where`."""
    if feature.keyword == claims.PAST_32_BITS:
        space = steered(space, "past 32 bits")
        return next(filter(writes_something, chain(sparse_cases(space), light_cases(space), heavy_cases(space))), None)
    if feature.keyword in claims.OF_INVALID_CALLS:
        return next((case for case in enumerated(space, 1) if claims.counts_for(feature, case)), None)
    purpose = f"{feature.keyword} {feature.value} {number}"
    space = steered(space.narrowed_to(list(_settings_with(space, feature))), purpose)
    choices = space.fixed_choices(purpose)
    drawn = (space.draw(choices, SMALL if draw < _SMALL_DRAWS else None) for draw in count())
    return next(
        admitted(drawn, lambda case: claims.counts_for(feature, case, space.admits) and space.admits(case)), None
    )


def _settings_with(space: Space, feature: Feature) -> Iterator[Setting]:
    for setting in space.settings:
        if not setting.empty:
            yield from _narrowed(space, setting, feature)


def _narrowed(space: Space, setting: Setting, feature: Feature) -> list[Setting]:
    """The ways in which a case of this setting can have the feature."""

    def choosing(name: str, value: str) -> list[Setting]:
        is_allowed = value in setting.features.get(name, ())
        return [setting._replace(features={**setting.features, name: (value,)})] if is_allowed else []

    keyword, value = feature
    as_form = choosing(FORM, value) if keyword == forms_keyword(space.op_type) else []
    as_form = [one._replace(dtypes=tuple(n for n in one.dtypes if goes(space.op_type, n, value))) for one in as_form]
    match keyword:
        case claims.DTYPES:
            as_input = [setting._replace(dtypes=(value,))] if value in setting.dtypes else []
            is_open_to_another = any(role.has_another_dtype for role in space.op_type._declared_roles())
            return as_input + as_form or ([setting] if is_open_to_another else [])
        case claims.INDEX_DTYPES:
            return choosing(INDEX_DTYPE, value)
        case claims.PAD_MODES:
            return as_form
        case claims.ALIASING:
            return choosing(ALIASING, value)
        case claims.DYNAMIC_SHAPES:
            return choosing(ALLOCATION, "dynamic")
        case claims.CONSTANTS:
            return choosing(PROGRAM, CONSTANTS)
        case claims.SYMBOLIC_SHAPES:
            return choosing(PROGRAM, SYMBOLS)
        case claims.SATURATES:
            return [setting] if is_conversion(space.op_type) else []
        case claims.NODES:
            return [setting] if issubclass(space.op_type, Composite) and space.op_type._branches else []
        case claims.PAD_VALUE:
            return [setting] if space.op_type.output_padding is not Op.output_padding else []
        case claims.LAYOUTS | claims.SHARDED | claims.NEGATIVE_STRIDES | claims.ZERO_PADDING:
            layouts = setting.source.example, setting.target.example
            return [setting] if any(feature in claims.features_of_layout(layout) for layout in layouts) else []
    return [setting]
