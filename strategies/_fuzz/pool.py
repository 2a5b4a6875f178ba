"""The cases that are kept, and which of them to vary next."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, chain

from tensor_conformance._basics.choices import Choices
from tensor_conformance._model.case import Case
from tensor_conformance.strategies._fuzz.features import features_of
from tensor_conformance.strategies._neighbours.size import GROWTH, LARGEST, LEAN, size_of

MOST_KEPT = 1000  # a resumed search runs each again, which should take seconds
_MOST_ON_A_ROUTE = 48  # enough for each dtype, layout and rank to be among them
_REMEMBERED_FEATURES = 1 << 16  # a route has several hundred
_HEAD_START = 16  # effort that a route begins with, so that the newest does not take every turn
_SMALLER = 0.75  # of the least size on a route, for a case to be kept for that alone
_WEIGHT_OF_VARYING = 0.25  # against a case that takes the route: most variations leave it, and teach little about it
_STEPS = 1 << 24  # in which a weight is drawn


@dataclass(eq=False)
class Route:
    """An op and one combination of the backend's paths."""

    op: str
    paths: tuple[str, ...]
    kept: list["Kept"] = field(default_factory=list)
    effort: float = _HEAD_START  # the cases that took it, and the cost of varying its own
    turns: int = 0  # that its cases have had

    @property
    def parts(self) -> list[tuple[str, str]]:
        return [(self.op, path) for path in self.paths or [""]]


@dataclass(eq=False)
class Kept:
    case: Case
    size: int
    features: tuple[int, ...]
    route: Route
    effort: float = 0  # the cost of varying it

    def staleness(self) -> float:
        return (1 + self.effort) * (1 + self.size / LEAN)

    def charge(self, cost: float) -> None:
        self.effort += cost
        self.route.effort += _WEIGHT_OF_VARYING * cost


class Pool:
    def __init__(self, most: int = MOST_KEPT) -> None:
        self._most, self._count = most, 0
        self._routes: dict[tuple[str, tuple[str, ...]], Route] = {}
        self._sharing: Counter[tuple[str, str]] = Counter()  # how many routes have each path of each op
        self._features = Recent(_REMEMBERED_FEATURES)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Kept]:
        return (kept for route in self._routes.values() for kept in route.kept)

    def offer(self, case: Case, paths: tuple[str, ...]) -> None:
        """Keeps a case that passed if its route is new, if it is the smallest there, or if it has a new feature."""
        key, size = (case.op.name, paths), size_of(case)
        if size > LARGEST:
            return
        if key not in self._routes:
            self._routes[key] = Route(*key)
            self._sharing.update(self._routes[key].parts)
        route = self._routes[key]
        route.effort += 1
        least = min((kept.size for kept in route.kept), default=None)
        if least is not None and size > max(LEAN, GROWTH * least):  # slow to vary, and the route does not need it
            return
        features = tuple(features_of(case, paths))
        is_new = self._features.add(features)
        if (is_new or least is None or size < _SMALLER * least) and all(kept.case != case for kept in route.kept):
            route.kept.append(Kept(case, size, features, route))
            self._count += 1
            self._make_room(route)

    def pick(self, choices: Choices) -> Kept:
        """Most likely from a route that is rare or new, and the smaller or less varied of two there."""
        routes = list(self._routes.values())
        totals = list(accumulate(map(self._weight, routes)))
        route = routes[bisect(totals, totals[-1] * choices.below(_STEPS) / _STEPS)]
        return min(choices.pick(route.kept), choices.pick(route.kept), key=Kept.staleness)

    def _weight(self, route: Route) -> float:
        """Routes share the turns of their rarest path, so a new path outweighs a new mix of old ones.

        It is squared, or the many older routes together would outweigh the newest.
        """
        return 1 / (route.effort * min(self._sharing[part] for part in route.parts)) ** 2

    def _make_room(self, route: Route) -> None:
        if len(route.kept) <= _MOST_ON_A_ROUTE:
            if self._count <= self._most:
                return
            route = max(self._routes.values(), key=lambda other: (len(other.kept), -self._weight(other)))
        self._count -= 1
        if len(route.kept) == 1:
            del self._routes[route.op, route.paths]
            self._sharing -= Counter(route.parts)
        else:
            route.kept.remove(_least_needed(route.kept))


def _least_needed(cases: list[Kept]) -> Kept:
    """The one with the fewest features that no other has, and never the smallest."""
    holders = Counter(chain.from_iterable(kept.features for kept in cases))
    rare = {feature for feature, count in holders.items() if count == 1}
    smallest = min(cases, key=lambda kept: kept.size)
    others = (kept for kept in cases if kept is not smallest)
    return min(others, key=lambda kept: (len(rare.intersection(kept.features)), -kept.staleness()))


class Recent:
    """Holds the last `size` numbers at least, and twice as many at most."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._newer: set[int] = set()
        self._older: set[int] = set()

    def add(self, numbers: Iterable[int]) -> bool:
        """Whether any of them was new."""
        missing = set(numbers) - self._newer
        is_new = not missing <= self._older
        self._newer |= missing
        if len(self._newer) >= self._size:
            self._newer, self._older = set(), self._newer
        return is_new
