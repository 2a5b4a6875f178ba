"""Runs the `conformance` command in forks of one process that has imported it.

The tests run the command hundreds of times, and its imports take longer than most of those runs.
"""

import atexit
import gc
import json
import os
import runpy
import subprocess
import sys
from functools import cache
from importlib import import_module
from pkgutil import walk_packages
from tempfile import NamedTemporaryFile

_READ_AT_START = ("PYTHON", "LD_")


def launch(arguments, folder, variables):
    """The exit status, and all that was printed."""
    server = _server(tuple(sorted(item for item in variables.items() if item[0].startswith(_READ_AT_START))))
    with NamedTemporaryFile("r") as log:
        print(json.dumps([arguments, str(folder), dict(variables), log.name]), file=server.stdin, flush=True)
        return int(server.stdout.readline()), log.read()


@cache
def _server(variables_read_at_start):
    others = {name: value for name, value in os.environ.items() if not name.startswith(_READ_AT_START)}
    command, variables = [sys.executable, "-P", __file__], others | dict(variables_read_at_start)
    server = subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(server.communicate)
    return server


def _serve():
    """Returns only in a fork, which is then set up as the command's process."""
    import hypothesis  # noqa: F401

    import tensor_conformance._front.cli.reporting  # noqa: F401

    for layer in "strategies", "_formats", "_diagnose", "_run", "_report":
        package = import_module(f"tensor_conformance.{layer}")
        for module in walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    gc.freeze()  # or each fork's collections, and its exit, would go over all of that and so copy its pages

    for line in sys.stdin:
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        sys.argv[1:], folder, variables, log = json.loads(line)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(variables)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 1)
        os.dup2(1, 2)
        return
    sys.exit()


if __name__ == "__main__":
    _serve()
    runpy.run_module("tensor_conformance", run_name="__main__", alter_sys=True)
