"""Makes any backend slow, without the wait."""

import time
from typing import Any

SECONDS_A_CASE = 1000  # on the run's clock: beside it, the real time is nothing


def slow_down() -> None:
    """In the command's process: each case moves the clock on."""
    from tensor_conformance._host.worker.worker import Worker

    real_clock, real_run, skipped = time.monotonic, Worker.run, 0

    def run(worker: Worker, steps: Any, **keywords: Any) -> Any:
        nonlocal skipped
        outcome = real_run(worker, steps, **keywords)
        skipped += SECONDS_A_CASE * len(steps) * (outcome.status == "passed")
        return outcome

    time.monotonic, Worker.run = lambda: real_clock() + skipped, run
