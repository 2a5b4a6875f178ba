from tensor_conformance._tools.bench.comparison import comparisons
from tensor_conformance._tools.bench.results import Run


def labels(*runs):
    return [(c.old.label, c.new.label) for c in comparisons([Run(name, "", "wall", file=file) for name, file in runs])]


def test_each_backend_meets_its_own_saved_run():
    assert labels(("a", "old"), ("b", "old"), ("a", ""), ("b", "")) == [("a in old", "a"), ("b in old", "b")]


def test_without_one_all_meet_the_first():
    assert labels(("a", "old"), ("b", ""), ("c", "")) == [("a in old", "b"), ("a in old", "c")]
