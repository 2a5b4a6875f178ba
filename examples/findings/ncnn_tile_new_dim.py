"""ncnn's Tile takes a 3-D tensor to 4-D by adding the second dim, where numpy and PyTorch add the first.

Needs ncnn and a Vulkan driver. Exits 1 while the runtime behaves so.
"""

import ncnn
import numpy as np

assert ncnn.get_gpu_count() > 0, "no Vulkan device"
x = np.array([1, 2], np.float32).reshape(2, 1, 1)
expected = np.tile(x, (1, 2, 1, 1))
print("expected", expected.shape, expected.ravel())

for device in "CPU", "Vulkan":
    net = ncnn.Net()
    net.opt.use_vulkan_compute = device == "Vulkan"
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    assert net.load_param_mem("7767517\n2 2\nInput x 0 1 x\nTile layer 1 1 x y -23302=4,1,2,1,1\n") == 0
    assert net.load_model(ncnn.DataReaderFromEmpty()) == 0
    with net.create_extractor() as extractor:
        extractor.input("x", ncnn.Mat(x).clone())
        got = np.array(extractor.extract("y")[1])
    net.clear()
    print(device, "got", got.shape, got.ravel())
raise SystemExit(not np.array_equal(got, expected))
