"""Deliberately wrong backends, through the real command: each is caught, shrunk to its minimum and explained."""

import shlex
from math import prod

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
        ("error", "raise KeyError('boom')"),
        ("wrong_shape", "out.assign(out.numpy()[None])"),
        ("wrong_dtype", "out.assign(np.zeros(out.shape))"),
        ("out_of_bounds", "out.allocation[out.offset + out.storage.size] = 1"),
        ("input_modified", "x.storage[0] = 1"),
        ("unwritten", "out.storage[:1] = poison"),
        ("wrong_value", "out.storage[0] = x.storage[1]"),
        ("bad_padding", "out.storage[0] = x.storage[-1] if x.shape[-1] % 4 else out.storage[0]"),
    ],
)
def test_each_kind_shrinks_to_its_known_minimum(project, kind, damage):
    run = project.run(permuting(damage), "--no-corpus", "--shrink-time", 5)
    (failure,) = run.failures
    (case,) = failure["cases"]
    assert (run.status, failure["kind"]) == (1, kind)
    assert (case["op"]["dims"], case["inputs"][0]["shape"], case["dtype"]) == ([0, 1, 2], [1, 1, 5], "float32")
    assert failure["when"]["rank"] == {"min": 3}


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
    assert failure["trigger"].startswith(
        "fails when packing is height or width, source lane offset is nonzero and destination lane offset is nonzero; "
        "passes for packing channels; any dtype"
    )
    assert "out[1] should be in0[1] and is in0[0]: same texel, previous lane" in run.output
    assert project.conformance(*shlex.split(failure["replay"])[1:]).failures[0]["cases"] == failure["cases"]


def test_two_bugs_in_one_op_are_reported_once_each(project):
    run = project.run("""
        class Mine(NumpyBackend):
            capabilities = [Supports(ops=["flip"], layouts=[layouts.Buffer, layouts.Texture])]

            def run(self, op, inputs, outputs):
                super().run(op, inputs, outputs)
                if outputs[0].storage.size and (len(inputs[0].shape) >= 6 or inputs[0].dtype == "int16"):
                    outputs[0].storage.view("u1")[0] ^= 1
        """)
    assert sorted(str(failure["when"]) for failure in run.failures) == ["{'dtype': 'int16'}", "{'rank': {'min': 6}}"]
    assert run.backend["counts"]["failed"] > 10


@pytest.mark.parametrize(
    ("op", "condition", "smallest"),
    [
        ("concat", "len(inputs) >= 3", 3),
        ("split", "len(outputs) >= 3 and all(op.sizes)", 3),
        ("slice", "any(step > 1 and n > 1 for step, n in zip(op.steps, outputs[0].shape))", 3),
        ("index_select", "len(set(op.indices)) >= 3", 3),
        ("reshape", "outputs[0].shape[-1:] > (20,)", 21),
        ("copy_offset", "max(op.src_offset, default=0) > 8", 10),
        ("clone", "inputs[0].storage.size > 65536", 65537),
    ],
)
def test_shrinking_finds_the_fewest_elements(project, op, condition, smallest):
    run = project.run(f"""
        class Mine(NumpyBackend):
            capabilities = [Supports(ops=["{op}"], empty=False)]

            def run(self, op, inputs, outputs):
                assert not ({condition})
                super().run(op, inputs, outputs)
        """)
    shapes = [tensor["shape"] for tensor in run.failures[0]["cases"][0]["inputs"]]
    assert smallest <= sum(map(prod, shapes)) <= smallest * 1.01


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
    assert "fails when rank >= 5" in run.output and "call 2 of this case, on new tensors, fails" in run.output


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


@pytest.mark.parametrize(
    ("op", "condition", "trait"),
    [
        ("clone", "outputs[0].storage.size % 64", "elements_alignment"),
        ("flip", "any(inputs[0].shape[dim] > 16 for dim in op.dims)", "largest_extent"),
        ("repeat", "len(op.repeats) > len(inputs[0].shape) + 1", "added_dims"),
    ],
)
def test_one_bug_is_one_failure_with_a_general_trigger(project, op, condition, trait):
    run = project.run(f"""
        class Mine(NumpyBackend):
            capabilities = [Supports(ops=["{op}"], empty=False)]

            def run(self, op, inputs, outputs):
                super().run(op, inputs, outputs)
                if {condition}:
                    outputs[0].allocation[:1] = 1
        """)
    (failure,) = run.failures
    assert trait in failure["when"] and "width" not in failure["when"]
