"""What the array API standard leaves to each module: how data gets there and back, and what it has besides."""

import math
from dataclasses import dataclass

_NUMPY_PAD_MODES = ("constant", "reflect", "symmetric", "edge", "wrap")


@dataclass(frozen=True)
class Dialect:
    """The defaults need nothing but the standard. Each text is source, in which the module is `xp`."""

    module: str
    prelude: str = ""
    upload: str = "xp.asarray(array, copy=True)"
    download: str = 'np.from_dlpack(xp.asarray(array), device="cpu")'
    device: str = "xp.asarray(0).device"  # in words
    decorator: str = ""  # of the function that holds a case's ops
    assignment: str = "{target}[{where}] = {value}"
    pad_value: str = "{}"  # from a numpy scalar
    pad_modes: tuple[str, ...] = ()
    follows_numpy: bool = False  # it has `split`, indices of any rank, slices that clip, and writes through indices
    widened: tuple[str, ...] = ()  # dtypes that it may move as a wider float, so that a NaN loses its payload
    flushes: str = "False"  # whether its conversions, and so those dtypes, lose subnormals by design
    slice_limit: float = math.inf  # it refuses a bound or a step this large
    has_views: bool = False  # it has numpy's `as_strided`, and writes through views

    @property
    def setup(self) -> str:
        functions = f"def upload(array):\n    return {self.upload}\n\ndef download(array):\n    return {self.download}"
        return f"import {self.module} as xp\n{self.prelude}\n{functions}"


_CUPY = Dialect(
    "cupy",
    download="array.get()",
    device="xp.cuda.runtime.getDeviceProperties(xp.cuda.Device().id)['name'].decode()",
    flushes="True",  # it compiles every kernel with -ftz=true
    pad_modes=_NUMPY_PAD_MODES,
    follows_numpy=True,
    has_views=True,
)
_JAX = Dialect(
    "jax.numpy",
    prelude="""\
import os
from functools import partial
import jax

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or one process takes most of a GPU
jax.config.update("jax_enable_x64", True)
""",
    upload="jax.device_put(array.copy())",
    download="np.asarray(array)",
    device="jax.devices()[0].device_kind",
    # As one program, so that XLA merges a chain. Without the option it may skip a conversion to a narrow float.
    decorator='@partial(jax.jit, compiler_options={"xla_allow_excess_precision": False})',
    assignment="{target} = {target}.at[{where}].set({value})",
    widened=("bfloat16", "float8_e4m3fn", "float8_e5m2"),
    flushes='jax.default_backend() == "cpu"',
    pad_modes=_NUMPY_PAD_MODES,
    follows_numpy=True,
)
_MLX = Dialect(
    "mlx.core",
    prelude="""
def unsigned(array):  # as bits, since MLX would narrow float64, and has no way to give numpy a bfloat16
    return f"uint{8 * array.itemsize}"
""",
    upload='xp.array(array.view(unsigned(array)).copy()).view(getattr(xp, array.dtype.name.replace("bool", "bool_")))',
    download='np.array(array.view(getattr(xp, unsigned(array)))).view(str(array.dtype).removeprefix("mlx.core."))',
    device="xp.default_device().type.name",
    pad_value="upload({})",
    pad_modes=("constant", "reflect", "symmetric", "edge"),
    follows_numpy=True,
    slice_limit=1 << 31,
)
_NUMPY = Dialect("numpy", download="array", pad_modes=_NUMPY_PAD_MODES, follows_numpy=True, has_views=True)
_KNOWN = {"cupy": _CUPY, "jax": _JAX, "jax.numpy": _JAX, "mlx": _MLX, "mlx.core": _MLX, "numpy": _NUMPY}


def dialect_of(module: str) -> Dialect:
    return _KNOWN.get(module, Dialect(module))
