"""How values travel between the processes of one run."""

import pickle
from typing import Any


def dumps(value: object) -> bytes:
    return pickle.dumps(value)


def loads(data: bytes) -> Any:
    return pickle.loads(data)
