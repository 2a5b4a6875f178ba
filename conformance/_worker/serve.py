"""The main loop of a worker process: one request, one reply, over a socket that nothing else writes to."""

import faulthandler
import mmap
import os
import resource
import signal
import struct
from itertools import count
from multiprocessing.connection import Connection

from tensor_conformance._backend import Unavailable
from tensor_conformance._errors import BadInput
from tensor_conformance._worker.host import Host

# Which call is running, in memory that the parent shares: a count of all calls, the step and the pass.
PROGRESS = struct.Struct("3q")
DUMP_STACK = signal.SIGUSR1


def main(socket: int, progress_file: int) -> None:
    os.set_inheritable(socket, False)
    connection, progress, calls = Connection(socket), mmap.mmap(progress_file, PROGRESS.size), count(1)
    # Shrinking a crash repeats it many times, and must not leave a core file for each.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    faulthandler.enable(all_threads=False)
    faulthandler.register(DUMP_STACK, all_threads=False)
    target, strict = connection.recv()
    try:
        host = Host(
            target, strict=strict, before_call=lambda *call: PROGRESS.pack_into(progress, 0, next(calls), *call)
        )
    except (Unavailable, BadInput) as error:
        # Not the exception itself: the parent may be unable to import a subclass.
        connection.send((Unavailable if isinstance(error, Unavailable) else BadInput)(str(error)))
        return
    connection.send(host.describe())
    method = ""
    while method != "close":
        method, arguments = connection.recv()
        try:
            connection.send(getattr(host, method)(*arguments))
        except BadInput as error:
            connection.send(error)
