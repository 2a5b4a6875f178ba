"""ncnn's Vulkan Permute loses elements in its default 16-bit storage: 4 channels, each of odd size.

Needs ncnn and a Vulkan driver. Exits 1 while the fault is there.
"""

import ncnn
import numpy as np

assert ncnn.get_gpu_count() > 0, "no Vulkan device"
x = np.array([1, 2, 3, 4], np.float32).reshape(4, 1, 1)
expected = x.transpose(0, 2, 1)
print("expected", expected.shape, expected.ravel())

for device in "CPU", "Vulkan":
    net = ncnn.Net()
    net.opt.use_vulkan_compute = device == "Vulkan"
    assert net.load_param_mem("7767517\n2 2\nInput x 0 1 x\nPermute layer 1 1 x y 0=1\n") == 0
    assert net.load_model(ncnn.DataReaderFromEmpty()) == 0
    with net.create_extractor() as extractor:
        extractor.input("x", ncnn.Mat(x).clone())
        got = np.array(extractor.extract("y")[1])
    net.clear()
    print(device, "got", got.shape, got.ravel())
raise SystemExit(not np.array_equal(got, expected))
