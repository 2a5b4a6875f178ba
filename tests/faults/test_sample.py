"""The suite still catches planted faults. These are some that it catches early; `ci/faults` runs them all."""

import pytest

from benchmarks.faults import recorded
from benchmarks.faults.catalog import load_faults
from benchmarks.faults.trials import Score, first_catch, require_clean_passes

FAULTS = {fault.name: fault for fault in load_faults()}
SAMPLE = (
    *("dim-order-from-strides", "flat-staging", "batch-step", "padding-as-data", "missing-barrier"),
    *("last-chunk-missing", "third-batch-of-inputs", "plan-key-omits-source-base", "alignment-of-source-only"),
    *("unaligned-start-lost", "unpadded-shard-stride", "nan-to-infinity", "offset-not-rewritten"),
    *("freed-while-in-use", "shard-orientation-ignored", "straddling-run-missing"),
    *("row-kept-across-batches", "overflow-before-rounding", "direction-by-first-dim", "permutes-composed-backwards"),
)


def test_every_fault_is_on_record():
    assert recorded.catches().keys() == FAULTS.keys()


def test_only_a_lost_catch_counts_against_the_record():
    missed = next(name for name, cases in recorded.catches().items() if cases is None)
    scores = [Score(FAULTS[name], default={0: None}) for name in (SAMPLE[0], missed)]
    assert recorded.differences(scores) == ([SAMPLE[0]], [])


@pytest.mark.parametrize("names", [SAMPLE[::2], pytest.param(SAMPLE[1::2], marks=pytest.mark.slow)])
def test_the_sample_is_caught_by_cases_that_pass_without_the_faults(clean, names):
    scores = [Score(FAULTS[name], default={0: first_catch(FAULTS[name], clean)}) for name in names]
    assert [score.fault.name for score in scores if not score.catches] == []
    require_clean_passes(scores, clean)
