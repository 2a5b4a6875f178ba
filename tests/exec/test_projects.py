"""The C scaffold and the NEON example, built and run as their users would."""

import subprocess

import pytest

ARM = "aarch64-linux-gnu-gcc"


@pytest.mark.parametrize(
    ("make", "arguments"),
    [
        (["CC=g++", "CFLAGS=-Wall -Wextra -Werror -fsanitize=address,undefined"], ["--op=copy_offset"]),
        ([f"CC={ARM}", "LDFLAGS=-static"], ["--op=permute", "-b", "exec,command=qemu-aarch64 ./kernels"]),
    ],
    ids=["native, as C++ under sanitizers", "Arm"],
)
def test_the_scaffold_conforms(project, make, arguments):
    assert project.conformance("new-backend", "acme", "--language", "c").status == 0
    project.folder /= "acme"
    subprocess.run(["make", *make], cwd=project.folder, check=True)
    done = project.conformance("run", "--profile=quick", *arguments)
    assert (done.status, done.backend["name"], done.backend["counts"]["unsupported"]) == (0, "acme", 0), done.output
    assert done.last_line.startswith("Conforms ("), done.output


@pytest.mark.slow
def test_the_neon_tail_bug_is_explained_live_and_from_files(project, built):
    program = built("examples/neon/kernels.c", "-O2", "-static", "-DTAIL_BUG", compiler=ARM)
    options = "-b", f"exec,command=qemu-aarch64 {program}", "--profile=quick", "--dtype=int8", "--dtype=int32"
    live = project.conformance("run", *options, "--shrink-time=4")
    assert project.conformance("export", "suite", *options, "--max-elements=300").status == 0
    subprocess.run(["qemu-aarch64", program, "suite", "results"], cwd=project.folder, check=True)
    from_files = project._finished(("judge", "results"), "--json")
    for done in live, from_files:
        assert (done.status, {failure["op"] for failure in done.failures}) == (1, {"flip"}), done.output
        assert done.failures[0]["cases"][0]["inputs"][0]["shape"][-1] == 9
        assert "should be in0[" in done.failures[0]["details"][0]
        assert "4x4 tiles" in [path["path"] for path in done.backend["paths"]]
