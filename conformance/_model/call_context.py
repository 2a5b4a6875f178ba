"""What the suite and a live backend tell each other, beside the arguments of `run`.

The suite keeps it, by the backend's identity. So nothing is set on the backend, which may be frozen, and every thread
of the backend finds it, which a context variable would not give.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from tensor_conformance._model.staging import Staging

if TYPE_CHECKING:
    from tensor_conformance._model.case import Case

T = TypeVar("T")


@dataclass
class CallContext:
    # Wraps a part of the backend's set-up that falls inside a call, so that it does not count as a hang.
    setting_up: Callable[[], AbstractContextManager[None]] = nullcontext

    steps: tuple[Case, ...] = ()  # the sequence that is running

    staging: Staging = field(default_factory=Staging)  # of the call in hand
    unchecked: set[str] = field(default_factory=set)  # what is not looked at in this backend, in the verdict's words
    has_staged: bool = False  # the backend has carried that out
    has_waited_for_other_streams: bool = False  # in the latest call in which they were held
    has_lost_its_device: bool = False  # so that no later call in this process could work

    _case: Case | None = None
    _relaxations: Collection[str] = ()
    _relaxed: set[str] = field(default_factory=set)
    _paths: set[str] = field(default_factory=set)
    _kept: dict[type, Any] = field(default_factory=dict)

    def begin(self, case: Case, relaxations: Collection[str] = (), relaxed: set[str] | None = None) -> None:
        """The calls that follow are of this case. Those of its relaxations that the backend uses go into `relaxed`."""
        self._case, self._relaxations = case, relaxations
        self._relaxed = set() if relaxed is None else relaxed

    @contextmanager
    def about(self, case: Case) -> Iterator[None]:
        """While the backend is asked about a case that may not be the one that is running."""
        running, self._case = self._case, case
        try:
            yield
        finally:
            self._case = running

    @property
    def case(self) -> Case:
        if self._case is None:
            raise AttributeError("there is no case in hand until the suite calls `run`")
        return self._case

    def accepts(self, relaxation: str) -> bool:
        """Whether the case in hand has this relaxation, which then counts as used."""
        if relaxation in self._relaxations:
            self._relaxed.add(relaxation)
        return relaxation in self._relaxations

    def reach(self, path: str) -> None:
        self._paths.add(path)

    def take_paths(self) -> tuple[str, ...]:
        """The paths that the backend has reached since they were last taken."""
        if not self._paths:
            return ()
        paths, self._paths = self._paths, set()
        return tuple(sorted(map(str, paths.copy())))  # a thread of the backend may still be adding one

    def kept(self, kind: type[T]) -> T:
        """This backend's one instance of `kind`, such as a base class's compiled programs. It is made at first use."""
        if kind not in self._kept:
            self._kept[kind] = kind()
        instance: T = self._kept[kind]
        return instance

    def drop(self, kind: type) -> None:
        self._kept.pop(kind, None)


# Not a WeakKeyDictionary: two backends may be equal, and one may have no hash.
_CONTEXTS: dict[int, CallContext] = {}


def context_of(backend: object) -> CallContext:
    if id(backend) not in _CONTEXTS:
        _CONTEXTS.setdefault(id(backend), CallContext())
        weakref.finalize(backend, _CONTEXTS.pop, id(backend), None).atexit = False
    return _CONTEXTS[id(backend)]


def forget(backend: object) -> None:
    """For a backend that is closed. What is kept for it may refer to it, and would keep it alive."""
    _CONTEXTS.pop(id(backend), None)
