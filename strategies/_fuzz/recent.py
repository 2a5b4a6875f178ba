"""A set that forgets, so that a search of any length takes the same memory."""

from collections.abc import Iterable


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
