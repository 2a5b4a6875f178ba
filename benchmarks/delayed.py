"""`python benchmarks/delayed.py MILLISECONDS COMMAND...` runs a program as if over a link with that round trip."""

import os
import queue
import subprocess
import sys
import threading
import time

_CHUNK = 1 << 16  # what a pipe holds


def relay(source: int, sink: int, seconds: float) -> threading.Thread:
    """Bytes arrive so much later, however many are on their way."""
    in_flight: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def take() -> None:
        while chunk := os.read(source, _CHUNK):
            in_flight.put((time.monotonic() + seconds, chunk))
        in_flight.put((0, b""))

    def deliver() -> None:
        with open(sink, "wb") as stream:
            for due, chunk in iter(in_flight.get, (0, b"")):
                time.sleep(max(due - time.monotonic(), 0))
                stream.write(chunk)
                stream.flush()

    threads = [threading.Thread(target=job, daemon=True) for job in (take, deliver)]
    for thread in threads:
        thread.start()
    return threads[-1]


def main() -> None:
    one_way = float(sys.argv[1]) / 1000 / 2
    (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
    program = subprocess.Popen(sys.argv[2:], stdin=its_input, stdout=its_output)
    os.close(its_output)
    relay(sys.stdin.fileno(), to_it, one_way)
    relay(from_it, os.dup(sys.stdout.fileno()), one_way).join()
    status = program.wait()
    os._exit(128 - status if status < 0 else status)  # as a shell has it; a thread may still be reading


if __name__ == "__main__":
    main()
