"""The faults about size are as recorded. Nothing here searches for them, lest the generators be tuned to them."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.size_faults import FAULTS
from benchmarks.size_faults.built_in import ZeroPageSkipped
from tensor_conformance._front.cli import main

SMALL = [name for name, fault in FAULTS.items() if fault.kind != "overflow"]  # the others span gigabytes
NEEDS_A_WORKER = "MaskAfterLoad"  # its stray read is a crash


def replay(name, entry):
    options = ["--shrink-time", "0", *([] if name == NEEDS_A_WORKER else ["--in-process"])]
    return CliRunner().invoke(main, ["replay", "-b", FAULTS[name].spec, "--case", json.dumps(entry), *options])


@pytest.mark.parametrize("name", [name for name in SMALL if FAULTS[name].kind != "data"])
def test_the_witness_fails(name):
    result = replay(name, FAULTS[name].witness)
    assert result.exit_code == 1 and "0 passed, 1 failed" in result.output, result.output


@pytest.mark.parametrize("name", SMALL)
def test_the_control_passes(name):
    result = replay(name, FAULTS[name].control)
    assert result.exit_code == 0 and "1 passed, 0 failed" in result.output, result.output


@pytest.mark.parametrize(("zeros", "is_right"), [(4096, False), (4095, True)])
def test_the_fault_in_data_needs_a_page_of_zeros(zeros, is_right):
    source, target = np.ones(8192, np.uint8), np.full(8192, 7, np.uint8)
    source[:zeros] = 0
    ZeroPageSkipped.copy(source, target)
    assert np.array_equal(source, target) == is_right
