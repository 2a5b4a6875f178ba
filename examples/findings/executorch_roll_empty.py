"""ExecuTorch 1.4.1: roll of an empty dim divides by zero.

Needs executorch. It fails while the fault is there.
"""

import torch
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime


class Model(torch.nn.Module):
    def forward(self, x):
        return [x.roll(1, 0)]


inputs = (torch.ones(2),)
program = torch.export.export(Model(), inputs, dynamic_shapes=[{0: torch.export.Dim("n", min=0, max=8)}])
edge = to_edge_transform_and_lower(program)
loaded = Runtime.get().load_program(edge.to_executorch().buffer)
inputs = (torch.ones(0),)

expected = [(list(y.shape), y.tolist()) for y in Model()(*inputs)]
got = [(list(y.shape), y.tolist()) for y in loaded.load_method("forward").execute(inputs)]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))
