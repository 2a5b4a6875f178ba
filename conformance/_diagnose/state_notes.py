"""Says what sort of state a failure needs from earlier calls, and so where to look."""

from tensor_conformance._check.outcome import Fault
from tensor_conformance._diagnose.allowance import Allowance
from tensor_conformance._diagnose.reproduce import MOST_FOR_A_CACHE
from tensor_conformance._diagnose.seen import Failed
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.programs import is_another_size
from tensor_conformance._model.traits import difference

_NEEDS_STATE = "needs state from an earlier call"
_OLD_TENSORS = "look for a cache that keeps old addresses or data"
_OLD_SIZES = "look for an extent, a buffer or a choice of kernel that is kept from compiling or from an earlier call"
_FOR_THE_LINE = "AddressSanitizer or valgrind would name the line"
_LEAK = "look for something that builds up, such as a leak, a counter or a pool that runs out"


def builds_up(failed: Failed, is_smallest: bool) -> bool:
    """Whether it needs so many earlier calls, rather than a certain one."""
    return len(failed.steps) > MOST_FOR_A_CACHE and (is_smallest or len(set(failed.steps)) == 1)


def state_notes(worker: Worker, failed: Failed, is_smallest: bool, allowance: Allowance) -> tuple[str, ...]:
    steps, call = failed.steps, failed.fault.call
    if notes := heap_notes(failed.fault, len(steps)):
        return notes
    if builds_up(failed, is_smallest) or (len(steps) > 1 and _is_exhausted(failed)):
        return (f"needs many earlier calls: step {len(steps)} passes alone on a fresh backend; {_LEAK}",)
    if len(steps) > MOST_FOR_A_CACHE:
        return (f"{_NEEDS_STATE}: step {len(steps)} passes alone on a fresh backend",)
    if len(steps) > 1:
        start = f"{_NEEDS_STATE}: step {len(steps)} passes alone on a fresh backend"
        if is_another_size(steps[-1], steps[:-1]):
            return (f"{start}, and is the same program at other sizes; {_OLD_SIZES}",)
        if steps[-2].broken:
            return (f"{start}, and follows an invalid call; look for what a refusal leaves half done",)
        if steps[-1].broken:
            return (f"{start}, and follows a valid call; look for a check that is made only where a cache misses",)
        change = difference(*steps[-2:])
        if change == "data":
            return (f"{start}, and is the step before on new tensors; {_OLD_TENSORS}",)
        advice = "look for a cache whose key leaves that out"
        return (f"{start}, and differs from the step before in its {change}; {advice}",)
    if call and allowance.left_for_shrinking():
        worker.refresh()
        if worker.run(steps, only_call=call, hurry=True).status == "passed":
            return (
                f"{_NEEDS_STATE}: call {call + 1} of this case, on new tensors, fails, "
                f"yet passes alone on a fresh backend; {_LEAK if _is_exhausted(failed) else _OLD_TENSORS}",
            )
    return ()


def heap_notes(fault: Fault, steps: int) -> tuple[str, ...]:
    """For a failure that so many steps bring back; none do for one that does not come back."""
    if not fault.damages_the_heap:
        return ()
    if steps != 1:
        return (f"the heap was damaged before this, and it is not known by which call; {_FOR_THE_LINE}",)
    if not fault.is_heap_checked:
        return (f"this case damages the heap; {_FOR_THE_LINE}",)
    shown = "once the block is freed" if fault.is_delayed else "at once"
    return (
        f"this case damages the heap, which a checking allocator shows {shown}. "
        f"Without that, it may pass and a later call may die; {_FOR_THE_LINE}",
    )


def _is_exhausted(failed: Failed) -> bool:
    """Old tensors would have shown in a step's second call, and a wrong key in its first."""
    return failed.fault.call > 1 and failed.symptom.kind in ("error", "crash", "timeout")
