"""Where the examples run: on the GPU, or with TRITON_INTERPRET=1 in Triton's interpreter."""

import os

DEVICE = "cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda"
