from tensor_conformance._report.merged_bugs import merged_bugs


def failure(bug, op, case, when, **fields):
    common = {"kind": "wrong_value", "message": "", "cause": "", "exact": True, "diagnosed": True}
    return common | {"bug": bug, "op": op, "cases": [case], "when": when, "cases_met": {op: 2}} | fields


def merged(*shards):
    bugs = merged_bugs([{"failures": failures} for failures in shards])
    return [[(f["bug"], *f["cases"], *f["cases_met"].values()) for f in bug] for bug in bugs]


def test_the_same_bug_is_shown_once_with_the_counts_of_both():
    first, second = failure(1, "flip", "a", {"rank": 3}), failure(1, "flip", "b", {"rank": 3})
    other_op = failure(2, "clone", "c", {"rank": 3})
    assert merged([first], [second, other_op]) == [[(1, "a", 4), (1, "c", 2)]]


def test_bugs_that_each_shard_calls_its_first_stay_apart():
    first = failure(1, "flip", "a", {"rank": 3})
    for fields in {"when": {"rank": 4}}, {"cause": "its low bits lost"}, {"exact": False}, {"kind": "unwritten"}:
        assert merged([first], [first | {"cases": ["b"]} | fields]) == [[(1, "a", 2)], [(2, "b", 2)]]


def test_two_ops_that_always_fail_are_two_bugs():
    assert len(merged([failure(1, "flip", "a", {})], [failure(1, "clone", "b", {})])) == 2
