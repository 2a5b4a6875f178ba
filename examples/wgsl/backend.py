"""A WGSL shader under test, through wgpu: conformance run --backend examples/wgsl/backend.py:Permute"""

from math import prod
from pathlib import Path

import numpy as np

from tensor_conformance import Backend, Supports, Unavailable, layouts

SHADER = Path(__file__).with_name("permute.wgsl")
GROUP_SIZE, MOST_GROUPS = 64, 65535  # the shader's, and WebGPU's default limit


class Permute(Backend):
    capabilities = (
        Supports(
            ops=["permute"],
            dtypes=["float32", "int32"],
            layouts=[layouts.Buffer(), layouts.Strided],
            min_rank=1,
            where=lambda case: case.outputs[0].layout == layouts.Buffer(),
        ),
    )

    def setup(self):
        try:
            import wgpu

            adapter = wgpu.gpu.request_adapter_sync()
        except (ImportError, RuntimeError) as error:
            raise Unavailable(f"{error}; this needs the wgpu package and a GPU driver") from None
        self.device, self.gpu = f"{adapter.summary}, wgpu {wgpu.__version__}", adapter.request_device_sync()
        module = self.gpu.create_shader_module(code=SHADER.read_text())
        self.pipeline = self.gpu.create_compute_pipeline(layout="auto", compute={"module": module})

    def run(self, op, inputs, outputs):
        (x,), (out,), gpu = inputs, outputs, self.gpu
        count = prod(out.shape)
        dims = [number for dim in reversed(op.dims) for number in (x.shape[dim], x.strides[dim])]
        geometry = np.array([count, x.offset + x.storage_offset, out.offset, len(x.shape), *dims], np.uint32)
        # The output goes to the device and comes back with its guards, so that a stray write shows.
        arrays = geometry, x.allocation, out.allocation
        buffers = [gpu.create_buffer_with_data(data=array, usage="STORAGE|COPY_SRC") for array in arrays]
        entries = [{"binding": number, "resource": {"buffer": buffer}} for number, buffer in enumerate(buffers)]

        encoder = gpu.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(self.pipeline)
        compute.set_bind_group(0, gpu.create_bind_group(layout=self.pipeline.get_bind_group_layout(0), entries=entries))
        compute.dispatch_workgroups(min(-(-count // GROUP_SIZE), MOST_GROUPS))
        compute.end()
        gpu.queue.submit([encoder.finish()])
        out.allocation[:] = np.frombuffer(gpu.queue.read_buffer(buffers[2]), out.dtype)
