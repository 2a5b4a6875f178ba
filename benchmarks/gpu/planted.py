"""Runs the kernels of examples/gpu, as they are and with one fault each, for a minute and from a cold cache.

python benchmarks/gpu/planted.py [NAME ...]

It fails unless each right kernel conforms and each fault is caught as what it is. A trigger is then held against the
fault's true condition on fresh cases.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path

from tensor_conformance._basics.choices import Fixed
from tensor_conformance._diagnose.condition import Condition
from tensor_conformance._model.properties import writes_something
from tensor_conformance.strategies._space import Space

EXAMPLES = Path(__file__).parents[2] / "examples" / "gpu"
FRESH_CASES = 300


@dataclass(frozen=True)
class Planted:
    example: str
    edits: dict[str, str] = field(default_factory=dict)
    kinds: str = ""  # of which a failure must be one. With none, it must conform
    words: str = ""  # that its report must have
    truth: str | None = ""  # when it fails. None: only in cases that the search does not draw
    gpus: int = 1  # that it needs

    def source(self) -> str:
        source = (EXAMPLES / f"test_{self.example}.py").read_text()
        for old, new in self.edits.items():
            if source.count(old) != 1:
                raise ValueError(f"test_{self.example}.py has {old!r} {source.count(old)} times")
            source = source.replace(old, new)
        return source


LAUNCH = "    with torch.cuda.device_of(scales):\n"
RETURN = "    return out\n"
SIDE = "    side, current = torch.cuda.Stream(), torch.cuda.current_stream()\n"
ON_SIDE = "    with torch.cuda.device_of(scales), torch.cuda.stream(side):\n"
FORK, JOIN = "    side.wait_stream(current)\n", "    current.wait_stream(side)\n"
KEEP_SLOTS = """
    if not torch.cuda.is_current_stream_capturing():
        write_to_cache.slots = slots.clone()
    slots = write_to_cache.slots
    _, page_size"""

PLANTED = {
    "write_kv": Planted("write_kv"),
    "moe_permute": Planted("moe_permute"),
    "scale_swizzle": Planted("scale_swizzle"),
    "cast_transpose": Planted("cast_transpose"),
    "still_running": Planted("scale_swizzle", {LAUNCH: LAUNCH + "        torch.cuda._sleep(2_000_000)\n"}),
    "forks_and_joins": Planted("scale_swizzle", {LAUNCH: SIDE + FORK + ON_SIDE, RETURN: JOIN + RETURN}),
    "unmasked_store": Planted(
        "cast_transpose",
        {"column, cast, mask=mask": "column, cast, mask=column < columns"},
        "out_of_bounds",
        "outside a tensor that it allocated",
        "M % 32 != 0",
    ),
    "token_past_the_end": Planted(
        "write_kv",
        {
            "    mask = (lane < D) & (slot >= 0)\n": "    mask, slot = lane < D, tl.where(slot < 0, SPARE, slot)\n",
            "head_stride,\n    D:": "head_stride, SPARE,\n    D:",
            "stride()[:3],": "stride()[:3], len(key_cache) * page_size,",
        },
        "out_of_bounds",
        "key_cache",
        "-1 in slots.values",
    ),
    "unmasked_load": Planted(
        "cast_transpose",
        {"column, mask=mask).to": "column, mask=row < rows).to"},
        "out_of_bounds",
        "past the end of x's storage",
        "N % 32 != 0",
    ),
    "int32_slot": Planted(
        "write_kv",
        {"tl.load(slots + token)": "tl.load(slots + token).to(tl.int32)"},
        "out_of_bounds unwritten wrong_value",
        "32 bits",
        None,
    ),
    "default_stream": Planted(
        "scale_swizzle",
        {LAUNCH: "    side = torch.cuda.default_stream()\n" + ON_SIDE},
        "unwritten wrong_value",
        "current stream",
    ),
    "never_forks": Planted(
        "scale_swizzle", {LAUNCH: SIDE + ON_SIDE, RETURN: JOIN + RETURN}, "unwritten wrong_value", "current stream"
    ),
    "never_joins": Planted(
        "scale_swizzle", {LAUNCH: SIDE + FORK + ON_SIDE}, "unwritten wrong_value error", "only when"
    ),
    "item": Planted(
        "cast_transpose",
        {
            "*= tl.load(scale)": "*= scale",
            "    q, qt = x.new": "    scale = None if scale is None else scale.item()\n    q, qt = x.new",
        },
        "error",
        "CUDA graph",
        "has_scale",
    ),
    "slots_of_the_capture": Planted(
        "write_kv", {"\n    _, page_size": KEEP_SLOTS}, "unwritten wrong_value", "CUDA graph", "N > 0"
    ),
    "one_configuration": Planted(
        "moe_permute",
        {"+ tl.arange(0, BLOCK)": "+ tl.arange(0, BLOCK) % 128"},
        "unwritten",
        "BLOCK=256",
        "copy_rows_config == 'BLOCK=256' and H > 128",
    ),
    "current_device": Planted(
        "scale_swizzle", {LAUNCH: "    if True:\n"}, "error crash unwritten", "current device", gpus=2
    ),
}


def run(name: str, options: list[str], keep: Path | None) -> dict:
    """The backend's part of the report, with the status and the seconds that the command took."""
    planted = PLANTED[name]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(EXAMPLES / "on_device.py", folder)
        test = f"test_{planted.example}"
        Path(folder, f"{test}.py").write_text(planted.source())
        command = [sys.executable, "-m", "tensor_conformance", "run", "-b", f"{test}.py:{test}", "--json=report.json"]
        command += ["-x"] * bool(planted.kinds) + options
        start, variables = time.monotonic(), os.environ | {"TRITON_CACHE_DIR": f"{folder}/cache"}
        ran = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        seconds, kernels = time.monotonic() - start, len(list(Path(folder).glob("cache/*/*.cubin")))
        report = json.loads(Path(folder, "report.json").read_text())["backends"][0]
    if keep:
        (keep / f"{name}.txt").write_text(f"{ran.stdout}{ran.stderr}\n{report['stages']}\n")
    return report | {"status": ran.returncode, "seconds": seconds, "kernels": kernels}


def agreement(planted: Planted, when: str) -> str:
    """Of a trigger with the truth, on cases as the search draws them."""
    sys.path.append(str(EXAMPLES))
    test = f"test_{planted.example}"
    module = import_module(test)
    (row,) = getattr(module, test).capabilities
    if tuner := getattr(module, "copy_rows", None):
        row = replace(row, knobs={"copy_rows_config": [f"BLOCK={config.kwargs['BLOCK']}" for config in tuner.configs]})
    space, choices, agreed = Space([row], planted.example, None), Fixed(1 << 40), []
    while len(agreed) < FRESH_CASES:
        if (case := space.draw(choices)) and space.admits(case) and writes_something(case):
            agreed.append(Condition(when).covers((case,)) == Condition(planted.truth).covers((case,)))
    return f"{sum(agreed) / len(agreed):.0%}"


def judged(name: str, report: dict) -> tuple[bool, str]:
    planted, cases = PLANTED[name], report["counts"]["passed"]
    line = f"{name:21} {report['seconds']:3.0f} s {cases:6,} cases {report['kernels']:4} kernels  "
    if not planted.kinds or not report["failures"]:
        return not planted.kinds and report["status"] == 0, f"{line}status {report['status']}"
    failure = report["failures"][0]
    is_right = failure["kind"] in planted.kinds.split() and planted.words in json.dumps(failure)
    truth = "" if planted.truth is None else f"  (true in {agreement(planted, failure['when'] or '')})"
    return is_right and "fail" in failure["trigger"], f"{line}{failure['kind']}: {failure['trigger']}{truth}"


def main() -> int:
    import torch

    parser = argparse.ArgumentParser(description=__doc__, epilog="Further options go to `conformance run`.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(PLANTED))
    parser.add_argument("--jobs", type=int, default=1, help="so many at once, which makes each slower")
    parser.add_argument("--keep", type=Path, help="a folder for the output of each run")
    arguments, options = parser.parse_known_args()
    names, failed, gpus = [], 0, torch.cuda.device_count()
    for name in arguments.names or PLANTED:
        if PLANTED[name].gpus > gpus:
            print(f"not run  {name}: it needs more GPUs than {gpus}")
            failed += bool(arguments.names) or not gpus
        else:
            names.append(name)
    with ThreadPoolExecutor(arguments.jobs) as threads:
        reports = threads.map(lambda name: run(name, ["--time=50", *options], arguments.keep), names)
        for name, report in zip(names, reports, strict=True):
            is_right, line = judged(name, report)
            print("ok      " if is_right else "WRONG   ", line, flush=True)
            failed += not is_right
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
