"""Backends on which a verdict could be wrong, or get lost. The tests copy this file into a user's folder."""

import os
import signal
import time
from pathlib import Path

import numpy as np

from tensor_conformance import Backend, Supports, Unsupported


class Right(Backend):
    capabilities = (Supports(ops=["permute"], dtypes=["float32", "int8"], max_rank=6),)

    def run(self, op, inputs, outputs):
        outputs[0].assign(self.permuted(inputs[0].numpy(), op.dims))

    def permuted(self, x, dims):
        return x.transpose(dims)


class Named(Right):
    name = "fancy-name"

    def __init__(self, depth=0):
        self.device = f"depth {depth}, {os.environ.get('EARLY')}"


class WrongFromRank5(Right):
    def permuted(self, x, dims):
        right = x.transpose(dims)
        return right if x.ndim < 5 else x.reshape(right.shape)


class Slow(Right):
    def permuted(self, x, dims):
        time.sleep(0.05)
        return x.transpose(dims)


class LosesItsDevice(Right):
    calls = 0

    def permuted(self, x, dims):
        self.calls += 1
        if self.calls > 3:
            raise Unsupported("running on the host")
        return x.transpose(dims)


class RunsOnlyScalars(Right):
    def permuted(self, x, dims):
        if x.ndim:
            raise Unsupported("no kernel")
        return x


class RunsOnlyEmpty(Right):
    def permuted(self, x, dims):
        if x.size:
            raise Unsupported("no kernel")
        return x.transpose(dims)


class AdmitsOnlyEmpty(Right):
    capabilities = (Supports(ops=["permute"], max_rank=2, where=lambda case: 0 in case.inputs[0].shape),)


class AdmitsOneCase(Right):
    capabilities = (Supports(ops=["permute"], dtypes=["int8"], max_rank=0),)


class DeclinesFloats(Right):
    def permuted(self, x, dims):
        if x.dtype == np.float32:
            raise Unsupported("integers only")
        return x.transpose(dims)


class DeclinesHighRanks(Right):
    def permuted(self, x, dims):
        if x.ndim > 3:
            raise Unsupported("up to three dims")
        return x.transpose(dims)


class AlwaysCrashes(Right):
    def permuted(self, x, dims):
        os.abort()


class CrashesInFlip(Right):
    capabilities = (Supports(ops=["permute", "flip"], dtypes=["int8"], max_rank=3),)

    def run(self, op, inputs, outputs):
        if op.name == "flip":
            os.abort()
        super().run(op, inputs, outputs)


class CrashesAtRank6(Right):
    def permuted(self, x, dims):
        if x.ndim == 6:
            os.abort()
        return x.transpose(dims)


class AlsoDamagesItsHeap(CrashesAtRank6):
    def teardown(self):
        raise RuntimeError("a double free")


class Scattered(Right):
    """No condition over traits fits its bug. With TAIL set it has a plain one as well."""

    def permuted(self, x, dims):
        result = x.transpose(dims).copy()
        if result.size % 7 == 3:
            result.reshape(-1).view(np.uint8)[0] ^= 2
        if "TAIL" in os.environ and result.shape[-1:] > (32,):
            result[..., 32:] = 0
        return result


class RunsOut(Right):
    """Of some resource, after more calls than a command line can hold cases."""

    calls = 0

    def run(self, op, inputs, outputs):
        self.calls += 1
        if self.calls <= 300:
            super().run(op, inputs, outputs)


class FailsThenHangs(WrongFromRank5):
    """Hangs while its first failure is being diagnosed, so that the item which found it never ends."""

    def permuted(self, x, dims):
        if Path(f"failed-{os.getppid()}").exists() and x.size <= 2:
            Path("hung").touch()
            time.sleep(600)
        if x.ndim >= 5 and not np.array_equal(super().permuted(x, dims), x.transpose(dims), equal_nan=True):
            Path(f"failed-{os.getppid()}").touch()
        return super().permuted(x, dims)


class KillsItsXdistProcess(Right):
    def permuted(self, x, dims):
        if x.size > 60_000 and not Path("killed").exists():
            Path("killed").touch()
            fork_server = Path(f"/proc/{os.getppid()}/stat").read_text()
            os.kill(int(fork_server.rpartition(")")[2].split()[1]), signal.SIGKILL)
        return x.transpose(dims)


class Hangs(Backend):
    def run(self, op, inputs, outputs):
        time.sleep(600)


class HangsInSetup(Right):
    def setup(self):
        time.sleep(600)


class HangsInTeardown(Right):
    def teardown(self):
        time.sleep(600)


class Floods(Right):
    def run(self, op, inputs, outputs):
        while True:
            os.write(1, b"still waiting\n" * 5000)
            with open("output-size", "a") as log:
                print(os.fstat(1).st_size, file=log)


class NeverBuilds(Backend):
    error = RuntimeError("the kernel failed to compile:\n" + "its whole source\n" * 100_000)

    def run(self, op, inputs, outputs):
        with open("calls", "a") as log:
            log.write(".")
        raise self.error


class LacksALibrary(NeverBuilds):
    error = FileNotFoundError("libkernels.so")


class AlwaysRaises(NeverBuilds):
    error = KeyError("dims")
