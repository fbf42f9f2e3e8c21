"""Running tasks here, in local processes or on a Dask cluster, with their results in order."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from monster_hep.applying.tasks import Rows, Task
from monster_hep.errors import InputError, MonsterError


@dataclass(frozen=True)
class Workers:
    """Where tasks run: on an executor of ``size`` workers, or with none, in this process."""

    executor: Executor | None = None
    size: int = 1

    def results(self, tasks: Iterable[Task]) -> Iterator[Iterator[Rows]]:
        """Each task's rows. A task's error is raised by its own iterator, and ends no other."""
        if self.executor is None:
            yield from map(Task.stream, tasks)
            return
        # Only a few tasks run ahead of the writer, which keeps memory flat.
        running: deque[Future[list[Rows]]] = deque()
        for task in tasks:
            running.append(self.executor.submit(task.run))
            if len(running) > 2 * self.size:
                yield _collect(running.popleft())
        while running:
            yield _collect(running.popleft())


@contextmanager
def start_workers(count: int, scheduler: str | None, *, uses_gpu: bool) -> Iterator[Workers]:
    """Connect to ``scheduler``, or start ``count`` local processes if that is more than one."""
    if scheduler is not None:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError("a scheduler needs: pip install 'monster-hep[cluster]'") from error
        with Client(scheduler, set_as_default=False) as client:
            threads = sum(client.nthreads().values())
            yield Workers(client.get_executor(pure=False), max(threads, count))
    elif count == 1:
        yield Workers()
    else:
        context = multiprocessing.get_context("spawn" if uses_gpu else None)  # CUDA cannot fork.
        pool = ProcessPoolExecutor(count, context, initializer=_follow_parent)
        try:
            yield Workers(pool, count)
        except BrokenExecutor as error:
            raise MonsterError(
                "a worker was killed, perhaps for lack of memory: rerun with fewer workers"
            ) from error
        finally:
            pool.shutdown(cancel_futures=True)


def _collect(future: Future[list[Rows]]) -> Iterator[Rows]:
    yield from future.result()


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def wait() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
