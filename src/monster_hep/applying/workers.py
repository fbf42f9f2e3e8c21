"""Running tasks here, in local processes or on a Dask cluster, with their results in order."""

import math
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from monster_hep.applying.tasks import ChunkOutput, Task
from monster_hep.errors import MonsterError
from monster_hep.extras import require

# The work left on one file, in order: tasks, and those of them that were submitted.
_Queue = deque[Task | Future[list[ChunkOutput | Task]]]

_interrupted = threading.Event()


@dataclass(frozen=True)
class Workers:
    """Where tasks run: on an executor of ``size`` workers, or with none, in this process."""

    executor: Executor | None = None
    size: int = 1

    def results(self, tasks: Sequence[Task]) -> Iterator[Iterator[ChunkOutput]]:
        """Each task's rows. A task's error is raised by its own iterator, and ends no other."""
        if self.executor is None:
            for task in tasks:
                yield (rows for rows in task.stream() if isinstance(rows, ChunkOutput))
            return
        queues = deque(_Queue([task]) for task in tasks)
        while queues:
            yield self._drain(self.executor, queues, len(tasks))
            for unwanted in queues.popleft():
                if isinstance(unwanted, Future):
                    unwanted.cancel()

    def _drain(
        self, executor: Executor, queues: deque[_Queue], files: int
    ) -> Iterator[ChunkOutput]:
        """The first queue's rows. Only a few tasks run ahead of them, which keeps memory flat."""
        ahead = 2 * self.size
        while queues[0]:
            places = ((queue, index) for queue in queues for index in range(len(queue)))
            for queue, index in islice(places, ahead):
                if isinstance(task := queue[index], Task):
                    queue[index] = executor.submit(_run, task, math.ceil(ahead / files))
            first = queues[0].popleft()
            assert isinstance(first, Future)
            results = first.result()
            queues[0].extendleft(each for each in reversed(results) if isinstance(each, Task))
            yield from (each for each in results if isinstance(each, ChunkOutput))


@contextmanager
def start_workers(count: int, scheduler: str | None, *, uses_gpu: bool) -> Iterator[Workers]:
    """Connect to ``scheduler``, or start ``count`` local processes if that is more than one."""
    if scheduler is not None:
        require("cluster", "a scheduler", "distributed")
        from distributed import Client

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


def _run(task: Task, parts: int) -> list[ChunkOutput | Task]:
    results = []
    for result in task.stream(parts):
        if _interrupted.is_set():
            raise KeyboardInterrupt
        results.append(result)
    return results


def _follow_parent() -> None:
    """On Ctrl-C give up quietly after the current chunk, and end if the parent is killed."""
    signal.signal(signal.SIGINT, lambda *_: _interrupted.set())
    parent = multiprocessing.parent_process()
    assert parent is not None

    def wait() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
