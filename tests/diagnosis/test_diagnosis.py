"""Deliberately wrong backends, through the real command: each is caught, shrunk to its minimum and explained."""

import shlex

import pytest


def permuting(damage):
    """A backend that does `damage` where it has at least three dims and the last is at least five long."""
    return f"""
    class Mine(NumpyBackend):
        capabilities = [Supports(ops=["permute"], layouts=[layouts.Texture("width")], dtypes=["int32", "float32"])]

        def run(self, op, inputs, outputs):
            x, out = inputs[0], outputs[0]
            poison = out.storage[:1].copy()
            super().run(op, inputs, outputs)
            if len(x.shape) >= 3 and x.shape[-1] >= 5 and x.storage.size:
                {damage}
    """


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        ("crash", "os.abort()"),
        pytest.param("error", "raise KeyError('boom')", marks=pytest.mark.slow),
        pytest.param("wrong_shape", "out.assign(out.numpy()[None])", marks=pytest.mark.slow),
        pytest.param("wrong_dtype", "out.assign(np.zeros(out.shape))", marks=pytest.mark.slow),
        ("out_of_bounds", "out.allocation[out.offset + out.storage.size] = 1"),
        pytest.param("input_modified", "x.storage[0] = 1", marks=pytest.mark.slow),
        pytest.param("unwritten", "out.storage[:1] = poison", marks=pytest.mark.slow),
        ("wrong_value", "out.storage[0] = x.storage[1]"),
        ("bad_padding", "out.storage[0] = x.storage[-1] if x.shape[-1] % 4 else out.storage[0]"),
    ],
)
def test_each_kind_shrinks_to_its_known_minimum(project, kind, damage):
    run = project.run(permuting(damage), "--no-corpus", "--shrink-time", 10 if kind == "crash" else 4)
    (failure,) = run.failures
    (case,) = failure["cases"]
    assert (run.status, failure["kind"]) == (1, kind)
    assert (case["op"]["dims"], case["inputs"][0]["shape"], case["dtype"]) == ([0, 1, 2], [1, 1, 5], "float32")
    assert "rank > 2" in failure["when"]


@pytest.mark.slow
def test_the_trigger_of_a_lane_offset_fault_is_named_and_its_command_replays(project):
    run = project.run(
        """
        class Mine(NumpyBackend):
            capabilities = [Supports(ops=["copy_offset"], layouts=[layouts.Texture], mixed_layouts=False)]

            def run(self, op, inputs, outputs):
                super().run(op, inputs, outputs)
                dim = {"width": -1, "height": -2}.get(inputs[0].layout.packed, -9)
                if len(op.extent) >= -dim and op.src_offset[dim] % 4 and op.dst_offset[dim] % 4 and all(op.extent):
                    result = outputs[0].numpy()
                    result[op.dst_offset] = inputs[0].numpy().flat[0]
                    outputs[0].assign(result)
        """,
        "--no-corpus",
    )
    (failure,) = run.failures
    assert all(f"{side}_offset[in0.packed_dim] % 4 != 0" in failure["trigger"] for side in ("src", "dst"))
    assert "out[1] should be in0[1] and is in0[0]: same texel, previous lane" in run.output
    assert project.conformance(*shlex.split(failure["replay"])[1:]).failures[0]["cases"] == failure["cases"]


@pytest.mark.slow
def test_a_failure_that_needs_history_is_cut_down_to_two_steps(project):
    run = project.run(
        """
        class Mine(NumpyBackend):
            capabilities = [Supports(ops=["permute"], dtypes=["float32", "int8"])]
            cache = {}

            def run(self, op, inputs, outputs):
                super().run(self.cache.setdefault((inputs[0].shape, outputs[0].shape), op), inputs, outputs)
        """,
        *("--profile", "ci", "--shrink-time", 6, "-x"),
    )
    steps = run.failures[0]["cases"][0]["sequence"]
    assert [step["inputs"][0]["shape"] for step in steps] == [[2, 2], [2, 2]]
    assert "differs from the step before in its arguments" in run.output


def test_a_stale_address_is_told_from_a_wrong_kernel(project):
    run = project.run("""
        class Mine(NumpyBackend):
            capabilities = [Supports(ops=["transpose"])]
            cache = {}

            def run(self, op, inputs, outputs):
                if len(inputs[0].shape) > 4:
                    inputs, outputs = self.cache.setdefault((op, repr(inputs)), (inputs, outputs))
                super().run(op, inputs, outputs)
        """)
    assert "fails when rank > 4" in run.output
    assert "call 2 of this case, on new tensors, fails" in run.output


def test_a_failure_that_does_not_come_back_is_flaky_and_fails(project):
    run = project.run("""
        class Mine(NumpyBackend):
            capabilities = [Supports(ops=["clone"])]

            def run(self, op, inputs, outputs):
                if os.path.exists("once") or len(inputs[0].shape) != 3:
                    super().run(op, inputs, outputs)
                elif inputs[0].storage.size:
                    open("once", "w").close()
        """)
    assert (run.status, [failure["kind"] for failure in run.failures]) == (1, ["flaky"])
