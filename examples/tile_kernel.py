"""A tile kernel of your own: transposes the last two dims of a tiled tensor.

python examples/tile_kernel.py                                 # what it costs
conformance run --backend examples/tile_kernel.py:MyTranspose  # whether it is right
"""

import math
from collections.abc import Sequence

from tensor_conformance import Backend, Case, Supports, Tensor, layouts, ops
from tensor_conformance.backends.tile import (
    Buffer,
    CircularBuffer,
    Core,
    Device,
    Kernel,
    Placement,
    Program,
    estimate,
    split_work,
)


async def reader(core: Core, *, source: Placement) -> None:
    for page in core.units():
        tile = await core.reserve("in")
        core.read(source.noc_address(core.args["source"], page), tile, source.page_bytes)
        core.read_barrier()
        core.push("in")


async def compute(core: Core, *, source: Placement) -> None:
    for _ in core.units():
        core.transpose(await core.wait("in"), await core.reserve("out"), source.dtype, dest32=True)
        core.pop("in")
        core.push("out")


async def writer(core: Core, *, target: Placement, down: int, across: int) -> None:
    for page in core.units():
        matrix, position = divmod(page, down * across)
        row, column = divmod(position, across)
        target_page = (matrix * across + column) * down + row
        tile = await core.wait("out")
        core.write(tile, target.noc_address(core.args["target"], target_page), target.page_bytes)
        core.write_barrier()
        core.pop("out")


def transpose_program(source: Buffer, target: Buffer) -> Program:
    tensor = source.placement
    down, across = (math.ceil(extent / 32) for extent in tensor.shape[-2:])
    work = split_work(tensor.chip, tensor.pages, row_wise=True)
    program = Program(
        "my transpose",
        work.cores,
        [CircularBuffer("in", 2, tensor.page_bytes), CircularBuffer("out", 2, tensor.page_bytes)],
        reader=Kernel(reader, source=tensor),
        compute=Kernel(compute, source=tensor),
        writer=Kernel(writer, target=target.placement, down=down, across=across),
        lockstep=["count"],
    )
    program.set_args(work.cores, start=work.start, count=work.count, source=source.address, target=target.address)
    return program


def swaps_last_two(case: Case) -> bool:
    rank = len(case.inputs[0].shape)
    return isinstance(case.op, ops.Transpose) and {case.op.dim0 % rank, case.op.dim1 % rank} == {rank - 2, rank - 1}


class MyTranspose(Backend):
    capabilities = (
        Supports(
            ops=["transpose"],
            dtypes=["uint8", "int16", "float32"],
            layouts=[layouts.Tiled()],
            min_rank=2,
            where=swaps_last_two,
        ),
    )

    def run(self, op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        device = Device()
        source = device.allocate("input", inputs[0].shape, inputs[0].dtype, layouts.Tiled())
        target = device.allocate("output", outputs[0].shape, outputs[0].dtype, layouts.Tiled())
        source.write(inputs[0].storage)
        source.read_only = True
        target.write(outputs[0].storage)
        device.run(transpose_program(source, target))
        outputs[0].storage[:] = target.read()


if __name__ == "__main__":
    device = Device()
    buffers = [device.allocate(name, (1024, 1024), "float32", layouts.Tiled()) for name in ("input", "output")]
    cost = estimate(transpose_program(*buffers))
    print(f"{cost.duration_ns / 1000:.1f} us (simulated)", *cost.caveats, sep="\n")
    print(f"The busiest part is {cost.bottleneck}, for {cost.utilization:.0%} of the time")
