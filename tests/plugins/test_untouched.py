"""The suite sets nothing on a backend, whatever its class allows."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import pytest

from tensor_conformance import Backend, Case, CompiledBackend, NativeBackend, NativeCode, TensorSpec, ops
from tensor_conformance._host.worker.host import Host, Order
from tensor_conformance._host.worker.target import parse
from tensor_conformance._model.backend import yielding_property

CLONE = Case(ops.Clone(), "float32", [TensorSpec([3])])


def copy_in_a_thread(backend, inputs, outputs):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(backend.reached, "thread").result()
    outputs[0].assign(inputs[0].numpy())


@dataclass(frozen=True, slots=True)
class Plain(Backend):
    def run(self, op, inputs, outputs):
        copy_in_a_thread(self, inputs, outputs)


@dataclass  # so it has no hash
class Compiled(CompiledBackend):
    def compile(self, cases):
        return [partial(copy_in_a_thread, self) for _ in cases]


@dataclass(frozen=True)
class Native(NativeBackend):
    def native_code(self, op, inputs, outputs):
        self.reached("thread")
        return NativeCode(call="result = x")


@pytest.mark.parametrize("backend_class", [Plain, Compiled, Native])
def test_a_backend_gains_no_attribute_and_is_freed_when_it_is_closed(backend_class):
    host, equal = (Host(parse("numpy"), backend_class=backend_class) for _ in range(2))
    equal.backend.reached("another backend's")
    (outcome,) = host.run([Order((CLONE,))], 60)
    assert (outcome.status, outcome.paths, vars(host.backend)) == ("passed", ("thread",), {})
    backend = weakref.ref(host.backend)
    host.close()
    del host
    gc.collect()
    assert backend() is None


def test_a_member_that_is_added_to_the_base_gives_way_to_a_backends_own():
    class Base:
        @yielding_property
        def new(self):
            return "ours"

    class Assigns(Base):
        def __init__(self):
            self.new = "own"

    @dataclass(frozen=True, slots=True)
    class HasAField(Base):
        new: str
        without_a_default: int

    class Mixin:
        new = "own"

    class Inherits(Base, Mixin):
        pass

    assert [x.new for x in (Base(), Assigns(), HasAField("own", 0), Inherits())] == ["ours", "own", "own", "own"]
