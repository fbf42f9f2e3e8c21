"""Holding torch to a number of threads for a while, and leaving it as it was."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch


class _Users:
    """Callers inside ``torch_threads``. Only the first one in can see the user's own setting."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.count = 0
        self.original = 0


_users = _Users()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_users.__init__)  # type: ignore[misc]


@contextmanager
def torch_threads(threads: int) -> Iterator[None]:
    """Run a block on so many threads. One avoids OpenMP's pool, which hangs after a fork."""
    with _users.lock:
        current = torch.get_num_threads()
        if _users.count == 0:
            _users.original = current
        _users.count += 1
        torch.set_num_threads(threads)
    try:
        yield
    finally:
        with _users.lock:
            _users.count -= 1
            torch.set_num_threads(_users.original)
