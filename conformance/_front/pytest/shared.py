"""What the processes of one pytest run have in common: the request, and the messages that they send."""

import signal
import threading
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pytest

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.text import printable
from tensor_conformance._front.pytest.plugin import SHARED
from tensor_conformance._host.worker import wire
from tensor_conformance._run.options import FLAGS
from tensor_conformance._run.request import Request, make_request
from tensor_conformance._run.result import Result, Selection

STOP = "stop"  # from the first process to the others: -x has met a failure, so their searches are to end
_REQUEST = pytest.StashKey[Request]()


class NodeIds(NamedTuple):
    """What the ids of a backend's items have before and after the id of their job."""

    start: str
    end: str = ""

    def of(self, job: str) -> str:
        return self.start + job + self.end


class Selected(NamedTuple):
    selection: Selection
    test: NodeIds


class Progress(NamedTuple):
    """Of a job that is still running."""

    result: Result


class Withdrawn(NamedTuple):
    """The user's own marks or fixtures have skipped the job."""

    target: str
    job: str


Message = Selected | Progress | Withdrawn | Result


def share_request(config: pytest.Config, request: Request, *, with_workers: bool) -> None:
    """For the command, which has made its own."""
    config.stash[_REQUEST] = request
    if with_workers:
        config.stash[SHARED]["request"] = wire.dumps(request)


def request_of(config: pytest.Config) -> Request:
    if _REQUEST not in config.stash:
        shared = config.stash[SHARED]
        config.stash[_REQUEST] = wire.loads(shared["request"]) if "request" in shared else _from_options(config)
    return config.stash[_REQUEST]


def _from_options(config: pytest.Config) -> Request:
    given: dict[str, Any] = {}
    for name, flag in FLAGS.items():
        value = config.getoption(f"conformance_{name}")
        if value is not None:
            is_text = flag.metavar and not flag.repeats
            given[name] = flag.parse(value) if is_text else tuple(value) if flag.repeats else value
    shared = config.stash[SHARED]
    try:
        request = make_request(given, config.rootpath, random_seed=shared["random_seed"])
    except BadInput as error:
        pytest.exit(f"tensor-conformance: {printable(str(error))}", returncode=2)
    return replace(request, started=shared["started"])


def interrupt_on_termination(config: pytest.Config) -> None:
    """So that a cancelled CI job and a closed terminal get their reports too. A handler of the user's own stays."""
    for number in (number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")):
        if threading.current_thread() is threading.main_thread() and signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
            config.add_cleanup(partial(_restore, number))


def _restore(number: int) -> None:
    signal.signal(number, signal.SIG_DFL)
