"""Process-wide configuration, which an entry point applies and an import never does."""

import ctypes
import gc
import multiprocessing
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import forkserver
from multiprocessing.context import BaseContext

_M_ARENA_MAX = -8


@contextmanager
def freeze_allocations() -> Iterator[None]:
    """Exempt the objects created in the block from garbage collection, which takes an eighth of the import time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def prepare_process_context() -> BaseContext:
    """Return the context that starts workers. If it uses a fork server, start that without waiting for its imports."""
    # The platform's default, which get_context() does not return inside a process that uvicorn has spawned.
    method = multiprocessing.get_all_start_methods()[0]
    if method == "forkserver":
        forkserver.set_forkserver_preload([f"{__package__}.server.preload"])
        forkserver.ensure_running()
    return multiprocessing.get_context(method)


def tune_allocator() -> None:
    """Make glibc reuse freed memory, which it does for blocks up to the largest size that it has seen freed.

    Otherwise it unmaps each step's arrays, and the page faults of the next step take as long as its arithmetic.
    """
    bytes(24_000_000)  # calloc does not touch these pages
    if platform.libc_ver()[0] == "glibc":  # which otherwise reserves 64 MB of address space for each thread
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
