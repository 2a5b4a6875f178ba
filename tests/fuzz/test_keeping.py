"""What a search keeps: its folder, and its part of the summary."""

from array import array

from tensor_conformance import Case, TensorSpec, ops
from tensor_conformance._formats.case_reader import read_paths
from tensor_conformance._model.vocabulary import BUILT_IN
from tensor_conformance._report.summary import BackendSummary
from tensor_conformance._run.about import About
from tensor_conformance._run.result import PASSED, Cell, Result
from tensor_conformance.strategies._fuzz.folder import Folder
from tensor_conformance.strategies._fuzz.pool import Pool


def clone(extent):
    return Case(ops.Clone(), "float32", [TensorSpec((extent,))])


def pool_of(*extents):
    pool = Pool()
    for extent in extents:
        pool.offer(clone(extent), (f"path {extent}",))
    return pool


def stored(path):
    return sorted(entry.example()[0].inputs[0].shape[0] for entry in read_paths([path]))


def read_all(folder):
    cases = []
    while folder.has_unread:
        cases += [entry.example()[0] for entry in folder.read_next()]
    return cases


def test_processes_share_finds_and_restore_what_another_removed(tmp_path):
    one, other = Folder(tmp_path, BUILT_IN), Folder(tmp_path, BUILT_IN)
    one.sync(pool_of(1, 2))
    other.sync(pool_of(2, 3))
    assert clone(1) in read_all(other)
    one.sync(pool_of(1))
    other.sync(pool_of(2, 3))
    assert stored(tmp_path) == [1, 2, 3]


def test_an_earlier_case_goes_only_once_it_has_passed_and_shown_nothing_new(tmp_path):
    Folder(tmp_path, BUILT_IN).sync(pool_of(1, 2, 3))
    folder = Folder(tmp_path, BUILT_IN)
    folder.note_pass(clone(1))
    folder.note_pass(clone(2))
    folder.sync(pool_of(1))
    assert stored(tmp_path) == [1, 3]


def test_the_bound_spares_a_corrupt_file_and_those_of_the_user(tmp_path):
    Folder(tmp_path, BUILT_IN).sync(pool_of(1))
    next(tmp_path.iterdir()).rename(tmp_path / "mine.json")
    Folder(tmp_path, BUILT_IN).sync(pool_of(2, 3, 4))
    corrupt = tmp_path / f"kept-{0:016x}.json"
    corrupt.write_text("{")
    folder = Folder(tmp_path, BUILT_IN, most_files=3)
    assert len(read_all(folder)) == 4 and [corrupt.name in text for text in folder.warnings] == [True]
    folder.sync(pool_of(5))
    corrupt.unlink()
    assert stored(tmp_path) == [1, 5]


def test_the_summary_counts_a_long_search_without_holding_it():
    about = About("b", "b", "b")
    summary = BackendSummary(about)
    for start in [0, *range(0, 20_000, 500)]:  # the first round twice
        numbers = range(start, start + 500)
        result = Result(about, "fuzz-1", "fuzz", digests={(Cell.of(clone(1)), PASSED): array("Q", numbers)})
        result.paths.update(map(str, numbers))
        summary.add(result)
    assert summary.counts()["passed"] == summary.stage_cases()["fuzz"] == 20_000
    assert summary.fingerprint() == sum(range(20_000))
    assert sum(map(len, summary.jobs["fuzz-1"].digests.values())) < 2000 and len(summary.paths) < 5000
