"""The functions that a script may need. It gets only those that it calls."""

import re

_FENCED = '''\
def {name}(array, fence=1 << 18):
    """A copy that {where} memory that must not be touched."""
    room = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    block = np.frombuffer(mmap.mmap(-1, fence + room + fence), np.uint8)
    for start in 0, fence + room:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(block.ctypes.data + start), fence, 0) == 0
    copy = np.ndarray(array.shape, array.dtype, block, {offset})
    copy[:] = array
    return copy'''

_FUNCTIONS = {
    "aligned": '''\
def aligned(array):
    """A copy that starts on a page."""
    copy = np.frombuffer(mmap.mmap(-1, array.nbytes), array.dtype)
    copy[:] = array
    return copy''',
    "before_a_fence": _FENCED.format(
        name="before_a_fence", where="ends just before", offset="fence + room - array.nbytes"
    ),
    "after_a_fence": _FENCED.format(name="after_a_fence", where="starts just after", offset="fence"),
    "lazy_zeros": '''\
def lazy_zeros(count, dtype):
    """Only the pages that are touched take memory."""
    file = tempfile.TemporaryFile()
    return np.memmap(file, dtype, "w+", shape=count).view(np.ndarray)''',
    "packed": """\
def packed(elements, bits):
    slots = elements.view(np.uint8).reshape(-1, 8 // bits) % (1 << bits)
    return (slots << np.arange(0, 8, bits)).sum(axis=1).astype(np.uint8)""",
    "one_a_byte": """\
def one_a_byte(memory, bits):
    return ((memory[:, None] >> np.arange(0, 8, bits)) % (1 << bits)).astype(np.uint8).ravel()""",
    "check_unchanged": """\
def check_unchanged(what, before, after, first):
    changed = np.unique(np.flatnonzero(before.view(np.uint8) != after.view(np.uint8)) // before.itemsize)
    if changed.size:
        print(f"at {changed - first} from the start of storage: expected {before[changed]}, actual {after[changed]}")
    assert not changed.size, f"wrong: {what} changed\"""",
}
_MODULES = ("ctypes", "faulthandler", "mmap", "os", "tempfile")


def functions_for(body: str) -> list[str]:
    return [source for name, source in _FUNCTIONS.items() if re.search(rf"(?<![\w.]){name}\(", body)]


def imports_for(source: str) -> str:
    """The imports of numpy, and of the modules that the source uses before it imports them."""

    def lacking(*modules: str) -> list[str]:
        firsts = {name: re.search(rf"^import {name}$|(?<![\w.]){name}\.", source, re.MULTILINE) for name in modules}
        return [f"import {name}" for name, first in firsts.items() if first and first[0].endswith(".")]

    groups = lacking(*_MODULES), [*lacking("ml_dtypes"), "import numpy as np"]
    return "\n\n".join("\n".join(group) for group in groups if group)
