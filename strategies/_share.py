"""An amount that is divided up."""

from typing import NamedTuple


class Share(NamedTuple):
    total: int
    least: int  # for one taker
    most: int

    def among(self, takers: int) -> int:
        """What each gets."""
        return min(max(self.total // takers, self.least), self.most)
