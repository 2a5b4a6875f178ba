"""The passing cases that are nearest to a failing one. Unlike a trigger, these are true whatever the bug is."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

from tensor_conformance._basics.fields import is_plain
from tensor_conformance._basics.text import listed
from tensor_conformance._diagnose.seen import Seen
from tensor_conformance._model.case import Case
from tensor_conformance.ops._links import Composite, op_in_words
from tensor_conformance.ops._steered import written_fields

_MOST_SHOWN, _MOST_DIFFERENCES, _LONGEST = 3, 3, 60  # neighbours; settings in which one differs; characters of one
_SHAPES = ""  # they need no label

_Settings = dict[str, Any]


def neighbours_in_words(failed: Seen, passes: Iterable[Seen]) -> str:
    """Such as "fails at [130,5]; passes at [128,5] and [130,8]". Blank where no case like it has passed."""
    own = _settings(failed.steps[-1])
    others = (_settings(seen.steps[-1]) for seen in passes if seen.steps[:-1] == failed.steps[:-1])
    changes = [{label: value for label, value in other.items() if own.get(label) != value} for other in others]
    near = [change for change in changes if 0 < len(change) <= _MOST_DIFFERENCES and change.keys() <= own.keys()]
    nearest: dict[frozenset[tuple[str, int]], _Settings] = {}  # one for each thing that may be changed
    for change in sorted(near, key=lambda change: _distance(own, change)):
        if nearest and _distance(own, change)[1] > _MOST_DIFFERENCES:
            continue
        was = {label: own[label] for label in change}
        if len(nearest) < _MOST_SHOWN and max(len(_in_words(change)), len(_in_words(was))) <= _LONGEST:
            places = {(label, place) for label in change for place, _ in _steps(own[label], change[label])}
            if not any(places >= others for others in nearest):
                nearest[frozenset(places)] = change
    if not nearest:
        return ""
    changed = {label: value for label, value in own.items() if any(label in change for change in nearest.values())}
    shown = [_in_words(change) for change in nearest.values()]
    are_bare = all(change.keys() == {_SHAPES} for change in nearest.values()) and len(failed.steps[-1].inputs) == 1
    return f"fails at {_in_words(changed)}; passes at {listed(shown, 'and') if are_bare else ', and at '.join(shown)}"


def _settings(case: Case) -> _Settings:
    """All that tells it from another case of its op."""
    case = case._sent
    settings: _Settings = {} if case.op._names_its_operands else {_SHAPES: tuple(case._shapes)}
    fields = {"ops": op_in_words(case.op)} if isinstance(case.op, Composite) else written_fields(case.op)
    settings |= {name: value if is_plain(value) else str(value) for name, value in fields.items()}  # as a NaN is not
    settings |= {"dtype": case._type.name, **dict(case.knobs)}
    for role, spec in case._operands.each():
        has_dtype = spec.dtype is not None
        settings |= {role.name: str(spec.layout), f"{role.name}.dtype": spec._dtype_name() if has_dtype else None}
        settings[f"{role.name}.allocated"] = None if spec.allocated == spec.shape else spec.allocated
        settings |= {f"{role.name}.same_as": spec.same_as, f"{role.name}.values": spec.values or None}
        settings |= {f"{role.name}.constant": spec.constant, f"{role.name}.symbols": spec.symbols}
    return settings


def _numbers(value: Any) -> list[Any]:
    return [number for item in value for number in _numbers(item)] if isinstance(value, tuple) else [value]


def _steps(old: Any, new: Any) -> list[tuple[int, float]]:
    """Each place at which they differ, and by how much."""
    pairs = enumerate(zip_longest(_numbers(old), _numbers(new)))
    return [(place, abs(a - b) if type(a) is type(b) is int else 2) for place, (a, b) in pairs if a != b]


def _distance(own: _Settings, change: _Settings) -> tuple[int, int, float]:
    steps = [by for label, value in change.items() for _, by in _steps(own[label], value)]
    return len(change), len(steps), sum(steps)


def _in_words(settings: _Settings) -> str:
    def text(value: Any) -> str:
        return f"[{','.join(map(text, value))}]" if isinstance(value, tuple) else str(value)

    parts = [
        f"{label}={text(value)}" if label else " with ".join(map(text, value))
        for label, value in settings.items()
        if value is not None or "." not in label
    ]
    return " ".join(parts)
