"""A shader as docs/shaders.md showed it, and a tile kernel as docs/tile.md did."""

import struct
from dataclasses import dataclass
from math import prod
from pathlib import Path

from tensor_conformance import Backend, Supports, layouts
from tensor_conformance.backends.tile import CircularBuffer, Device, Kernel, Program, ProgramFactory, split_work
from tensor_conformance.backends.vulkan import Dispatch, Shader, ShaderBackend, executorch

PERMUTE = Shader(Path(__file__).with_name("permute.comp"))


class MyPermute(ShaderBackend):
    def setup(self):
        super().setup()
        assert self.device_has("VK_VERSION_1_1") and self.device_runs(PERMUTE) and self.device_limit("subgroupSize")
        self.capabilities = [Supports(ops=["permute"], dtypes=["float32"], max_rank=4, where=self.fits)]

    def dispatches(self, op, inputs, outputs):
        push = struct.pack("8i", *executorch.sizes(inputs[0]), *executorch.permutation(op.dims)[:4])
        yield Dispatch(PERMUTE, [outputs[0], inputs[0]], size=prod(outputs[0].shape), push=push)


async def reader(core, *, tensor):
    for page in core.units():
        slot = await core.reserve("pages")
        core.read(tensor.noc_address(core.args["source"], page), slot, tensor.page_bytes)
        core.read_barrier()
        core.push("pages")


async def writer(core, *, tensor):
    for page in core.units():
        slot = await core.wait("pages")
        core.write(slot, tensor.noc_address(core.args["target"], page), tensor.page_bytes)
        core.write_barrier()
        core.pop("pages")


@dataclass(frozen=True)
class Copy(ProgramFactory):
    def create(self, source, target):
        tensor = source.placement
        work = split_work(tensor.chip, tensor.pages)
        kernels = {"reader": Kernel(reader, tensor=tensor), "writer": Kernel(writer, tensor=tensor)}
        pages = CircularBuffer("pages", 2, tensor.page_stride)
        program = Program("copy", work.cores, [pages], lockstep=["count"], **kernels)
        program.set_args(work.cores, start=work.start, count=work.count)
        self.override_runtime_arguments(program, source, target)
        return program

    def override_runtime_arguments(self, program, source, target):
        work = split_work(source.placement.chip, source.placement.pages)
        program.set_args(work.cores, source=source.address, target=target.address)


class MyCopy(Backend):
    capabilities = [Supports(ops=["clone"], dtypes=["int32"], layouts=[layouts.RowMajor()], max_rank=2, empty=False)]

    def setup(self):
        self.chip = Device()

    def run(self, op, inputs, outputs):
        (x,), (out,) = inputs, outputs
        source, target = (self.chip.allocate(name, x.shape, x.dtype, x.layout) for name in ("source", "target"))
        source.write(x.storage)
        source.read_only = True
        self.chip.launch(Copy(), source, target)
        out.storage[:] = target.read()
        self.chip.free(source)
        self.chip.free(target)
