"""The permutes of well-known networks, at batch sizes that take them past a GPU's cache."""

from tensor_conformance._basics.fields import Shape

_TO_PLANES, _TO_PIXELS = (0, 3, 1, 2), (0, 2, 3, 1)  # NHWC to NCHW, and back

# A label, the dtype, the shape and the permutation.
MODELS: list[tuple[str, str, Shape, Shape]] = [
    ("720p-frames-to-planes", "uint8", (64, 720, 1280, 3), _TO_PLANES),
    ("images-to-pixels", "float16", (64, 3, 720, 720), _TO_PIXELS),
    ("resnet50-stage1-to-pixels", "float16", (128, 256, 56, 56), _TO_PIXELS),
    ("resnet50-stage4-to-planes", "int8", (2048, 7, 7, 2048), _TO_PLANES),
    ("vit-b-patches", "float16", (512, 3, 14, 16, 14, 16), (0, 2, 4, 3, 5, 1)),
    ("vit-b-keys", "float16", (256, 197, 12, 64), (0, 2, 3, 1)),
    ("llama-7b-heads", "bfloat16", (8, 3072, 32, 128), (0, 2, 1, 3)),
    ("gpt2-embedding", "float32", (50257, 768), (1, 0)),
    ("swin-t-windows", "float16", (256, 8, 7, 8, 7, 96), (0, 1, 3, 2, 4, 5)),
    ("yolov5-head", "float32", (32, 3, 85, 80, 80), (0, 1, 3, 4, 2)),
    ("edsr-pixel-shuffle", "float16", (8, 64, 2, 2, 180, 320), (0, 1, 4, 2, 5, 3)),
    ("whisper-frames", "float16", (48, 1280, 1500), (0, 2, 1)),
]
