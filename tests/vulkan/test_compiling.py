"""What is compiled once is kept on disk, and spare cores compile ahead."""

import os
import shutil

import pytest

from tensor_conformance import Case, TensorSpec, ops
from tensor_conformance.backends.vulkan import Dispatch, VulkanBackend, _cache, _library
from tensor_conformance.backends.vulkan._runtime import api, commands, pipeline
from tensor_conformance.testing import check

CLONE = Case(ops.Clone(), "int32", [TensorSpec([5])])
BUFFERS = "layout(binding = 0) buffer Out { int target[]; }; layout(binding = 1) buffer In { int source[]; };"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CONFORMANCE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compilations(monkeypatch):
    calls, compile_glsl = [], _library.compile_glsl
    monkeypatch.setattr(_library, "compile_glsl", lambda *arguments: calls.append(0) or compile_glsl(*arguments))
    return calls


def code_of(shader):
    """As a new worker gets it."""
    return _library.Library().load(shader).code


def test_glsl_is_compiled_again_only_after_a_change(glsl, tmp_path, compilations):
    (tmp_path / "shift.glsl").write_text("const uint SHIFT = 0;")
    shader = glsl(f'#include "shift.glsl"\n{BUFFERS}', "target[i] = source[i + SHIFT];")
    first = code_of(shader)
    assert code_of(shader) == first and len(compilations) == 1
    (tmp_path / "shift.glsl").write_text("const uint SHIFT = 1;")
    assert code_of(shader) != first


def test_an_include_that_only_the_compiler_finds_is_never_stale(glsl, tmp_path):
    shader, codes = glsl(f'/* hidden */ #include "shift.glsl"\n{BUFFERS}', "target[i] = source[i + SHIFT];"), set()
    for shift in 0, 1:
        (tmp_path / "shift.glsl").write_text(f"const uint SHIFT = {shift};")
        codes.add(code_of(shader))
    assert len(codes) == 2


def test_a_cache_that_is_damaged_or_cannot_be_written_only_costs_time(folder):
    entry = _cache.CachedFile("a")
    entry.write(b"content")
    assert (entry.read(), _cache.CachedFile("b").read()) == (b"content", b"")
    [file] = folder.iterdir()
    file.write_bytes(file.read_bytes()[:-1])
    assert entry.read() == b""
    shutil.rmtree(folder)
    folder.write_text("not a folder")
    entry.write(b"content")
    assert entry.read() == b""


def test_where_the_cache_is(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CONFORMANCE_CACHE", "off")
    _cache.CachedFile("a").write(b"content")
    assert not list(tmp_path.iterdir())
    monkeypatch.delenv("CONFORMANCE_CACHE")
    assert _cache.cache_folder() == tmp_path / "tensor-conformance"


def test_pruning_takes_the_least_recently_used_and_only_our_own(folder, monkeypatch):
    entries = [_cache.CachedFile(number) for number in range(4)]
    for entry in entries[:3]:
        entry.write(bytes(1000))
    (folder / "notes.txt").write_bytes(bytes(5000))
    for file in folder.iterdir():
        os.utime(file, (0, 0))
    entries[1].read()
    monkeypatch.setattr(_cache, "_MOST_BYTES", 1500)
    _cache._prune.cache_clear()
    entries[3].write(bytes(1000))
    assert [bool(entry.read()) for entry in entries] == [False, True, False, True]
    assert (folder / "notes.txt").exists()


def test_a_drivers_pipeline_data_comes_back_to_it(launching, glsl, monkeypatch):
    """Software drivers keep nothing there, so this one is made to."""

    class Keeping:
        def __getattr__(self, name):
            return getattr(api.lib, name)

        def vkGetPipelineCacheData(self, device, cache, size, data):
            size[0] = len(record)
            if data:
                api.ffi.memmove(data, record, len(record))
            return 0

    def struct(name, **fields):
        if name == "VkPipelineCacheCreateInfo":
            given.append(bytes(api.ffi.buffer(fields["pInitialData"])))
        return api.struct(name, **fields)

    record, given, shader = bytes(range(100)), [], glsl(BUFFERS, "target[i] = source[i];")
    monkeypatch.setattr(pipeline, "lib", Keeping())
    monkeypatch.setattr(pipeline, "struct", struct)
    for value in 1, 1, 2:
        check(launching(lambda *tensors, value=value: [Dispatch(shader, tensors, 5, constants={3: value})]), CLONE)
    assert given == [b"", record, b""]


@pytest.mark.parametrize("is_cpu", [True, False])
def test_compiling_ahead_launches_nothing_on_a_gpu(opened, monkeypatch, is_cpu):
    class Ahead(VulkanBackend):
        def run(self, op, inputs, outputs):
            self._runner.compile(self.dispatches(op, inputs, outputs), inputs, outputs)

    backend, submitted = opened(Ahead(validate=True)), []
    backend._runner.device.limits = backend._limits._replace(is_cpu=is_cpu)
    monkeypatch.setattr(commands.Commands, "submit_again", lambda commands: submitted.append(0))
    with pytest.raises(AssertionError, match=r"^unwritten"):
        check(backend, CLONE)
    assert (len(backend._runner._pipelines._kept), bool(submitted)) == (1, is_cpu)


SLOW_TO_COMPILE = """
    from pathlib import Path
    from tensor_conformance._model.backend import Hooks

    class Mine(NumpyBackend):
        capabilities = [Supports(ops=["permute"], dtypes=["float32"], max_rank=3)]

        def _suite_hooks(self):
            return Hooks(compile_ahead=self.compile_ahead)

        def compile_ahead(self, op, inputs, outputs):
            note("ahead", op, inputs)
            {in_a_helper}

        def run(self, op, inputs, outputs):
            note("run", op, inputs)
            for _ in range(3 if Path("run").read_text().count("\\n") < 60 else 500):
                if not Path("ahead").exists():
                    time.sleep(0.01)
            super().run(op, inputs, outputs)

    def note(file, op, inputs):
        with open(file, "a") as notes:
            print(os.getpid(), op, inputs, file=notes)
"""
SUITE = """
    from mine import Mine
    from tensor_conformance.testing import ConformanceSuite

    class TestMine(ConformanceSuite):
        backend = Mine
"""


@pytest.mark.parametrize("in_a_helper", ["time.sleep(0.03)", "os.abort()", "time.sleep(999)"])
@pytest.mark.slow
def test_helpers_compile_cases_that_are_yet_to_run_and_change_nothing(project, in_a_helper):
    """The backend is slow at first, and then waits for a helper."""
    project.write("conftest.py", "import os\nos.sched_getaffinity = lambda pid: {0, 1}")
    project.plugin(SLOW_TO_COMPILE.format(in_a_helper=in_a_helper))
    project.write("test_mine.py", SUITE)
    finished = project.pytest("--conformance-profile=quick", "--conformance-max-elements=200", "-k", "boundaries")
    assert finished.status == 0, finished.output
    ahead, ran = (
        [line.split(" ", 1) for line in (project.folder / name).read_text().splitlines()] for name in ("ahead", "run")
    )
    assert len({pid for pid, _ in ran}) == 1
    assert {pid for pid, _ in ahead}.isdisjoint(pid for pid, _ in ran)
    assert {case for _, case in ahead} <= {case for _, case in ran}
    assert not any(map(is_alive, {int(pid) for pid, _ in ahead}))


def is_alive(pid):
    return os.path.exists(f"/proc/{pid}")
