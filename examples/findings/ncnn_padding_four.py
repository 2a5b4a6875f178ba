"""ncnn's Vulkan Padding writes 0 for the pad value after a 1-D tensor, when the output has 4 elements.

Needs ncnn and a Vulkan driver. Exits 1 while the fault is there.
"""

import ncnn
import numpy as np

assert ncnn.get_gpu_count() > 0, "no Vulkan device"
x = np.array([1, 2], np.float32)
expected = np.pad(x, 1, constant_values=9)
print("expected", expected.shape, expected.ravel())

for device in "CPU", "Vulkan":
    net = ncnn.Net()
    net.opt.use_vulkan_compute = device == "Vulkan"
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    assert net.load_param_mem("7767517\n2 2\nInput x 0 1 x\nPadding layer 1 1 x y 2=1 3=1 5=9.0\n") == 0
    assert net.load_model(ncnn.DataReaderFromEmpty()) == 0
    with net.create_extractor() as extractor:
        extractor.input("x", ncnn.Mat(x).clone())
        got = np.array(extractor.extract("y")[1])
    net.clear()
    print(device, "got", got.shape, got.ravel())
raise SystemExit(not np.array_equal(got, expected))
