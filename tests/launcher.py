"""Runs the `conformance` command in forks of one process that has imported it.

The tests run the command hundreds of times, and its imports take longer than most of those runs.
"""

import atexit
import json
import os
import runpy
import subprocess
import sys
from functools import cache
from tempfile import NamedTemporaryFile


def launch(arguments, folder):
    """The exit status, and all that was printed."""
    server = _server(tuple(sorted(item for item in os.environ.items() if item[0].startswith(("PYTHON", "LD_")))))
    with NamedTemporaryFile("r") as log:
        print(json.dumps([arguments, str(folder), dict(os.environ), log.name]), file=server.stdin, flush=True)
        return int(server.stdout.readline()), log.read()


@cache
def _server(variables_read_at_start):
    server = subprocess.Popen(
        [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    atexit.register(server.communicate)
    return server


def _serve():
    """Returns only in a fork, which is then set up as the command's process."""
    import hypothesis  # noqa: F401

    import tensor_conformance._front.cli.reporting  # noqa: F401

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
