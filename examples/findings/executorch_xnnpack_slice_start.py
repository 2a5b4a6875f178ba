"""ExecuTorch 1.4.1: a slice from before the first element cannot be lowered to XNNPACK.

Needs executorch. It fails while the fault is there.
"""

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime


class Model(torch.nn.Module):
    def forward(self, x):
        return [x[-3:1]]


inputs = (torch.ones(2),)
program = torch.export.export(Model(), inputs)
edge = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
loaded = Runtime.get().load_program(edge.to_executorch().buffer)

expected = [(list(y.shape), y.tolist()) for y in Model()(*inputs)]
got = [(list(y.shape), y.tolist()) for y in loaded.load_method("forward").execute(inputs)]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))
