"""Twenty faults about size, each a backend that is otherwise right. `python -m benchmarks.size_faults` scores them.

A model wrote them from the user docs and from public reports, without a look at the generators, and did not run the
suite's search on them. A source is the report or the code path that a fault is modelled on. The fault is our own, and
need not be a bug that the project had. Once the generators are changed to catch one, it no longer measures them.
"""

from benchmarks.size_faults import built_in, signatures
from benchmarks.size_faults.catalog import FAULTS

__all__ = ["FAULTS", "built_in", "signatures"]
