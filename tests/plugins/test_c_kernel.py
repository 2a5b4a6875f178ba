BACKEND = "examples/c_kernel/backend.py:FlipRows"


def test_the_kernel_conforms(conformance):
    status, printed, report = conformance("run", "-b", BACKEND, "--profile", "quick")
    assert status == 0 and "\nConforms (" in printed, printed
    assert report["counts"]["passed"] >= 50


def test_a_write_past_the_end_shows_up(conformance):
    status, printed, report = conformance("run", "-b", f"{BACKEND},whole_vectors=true", "--profile", "quick", "-x")
    assert status == 1, printed
    [failure] = report["failures"]
    assert failure["kind"] == "out_of_bounds"
    assert failure["cases"][0]["inputs"][0]["shape"] == [1]
    assert "past the end" in printed
