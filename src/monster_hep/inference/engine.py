"""The inference loop: read a chunk, clean it, run the network by jet count, put the rows back."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from monster_hep.arrays import Array, namespace
from monster_hep.errors import InputError
from monster_hep.events.cleaning import Batch, Cleaned, clean
from monster_hep.events.conditions import check_constants
from monster_hep.events.flat import Events, EventSource, Status
from monster_hep.events.plausibility import check_sample
from monster_hep.inference.runtimes import Runtime
from monster_hep.model.info import ModelInfo


class Request(NamedTuple):
    """An output of the graph, and how a chunk of it becomes the ``rows`` that the caller keeps."""

    output: str
    rows: int
    finish: Callable[[Array, Cleaned], Array]


def _outputs(runtime: Runtime, info: ModelInfo, cleaned: Cleaned) -> dict[str, Array]:
    xp, good = namespace(cleaned.status), cleaned.status == 0
    outputs = {
        name: xp.zeros((rows, len(good)), dtype=xp.float32, device=good.device)
        for name, rows in runtime.rows.items()
    }
    folds = info.fold_of(cleaned.batch.numbers, cleaned.batch.direction()[0])
    for fold in range(info.folds):
        wanted = good if folds is None else good & (folds == fold)
        groups = list(cleaned.groups(wanted, runtime.batch_size, runtime.undivided))
        # One step at a time for all, since a run of the network empties the processor's cache.
        inputs = [cleaned.pad(events, width) for events, width in groups]
        runs = [runtime.run(fold, event, jets) for event, jets in inputs]
        for (events, _), answers in zip(groups, runs, strict=True):
            for values, answer in zip(outputs.values(), answers, strict=True):
                values[:, events] = answer
    return outputs


def _finished(
    runtime: Runtime, info: ModelInfo, events: Events, requests: Sequence[Request]
) -> tuple[Array, Array]:
    cleaned = clean(runtime.upload(Batch.of(events, info.signature)), info.cuts)
    outputs, xp = _outputs(runtime, info, cleaned), namespace(cleaned.status)
    values = xp.concat([each.finish(outputs[each.output], cleaned) for each in requests])
    status = cleaned.status
    status[~xp.isfinite(values).all(0) & (status == 0)] = int(Status.BAD_ANSWER)
    return xp.where(status == 0, values, 0) if status.any() else values, status


def infer(
    runtime: Runtime,
    info: ModelInfo,
    source: EventSource,
    requests: Sequence[Request],
    threads: int,
) -> tuple[Array, Array]:
    """Return the rows of all the requests, zero where invalid, and the status of every event."""
    check_constants(source.constants, info.signature)
    xp, length = source.xp, len(source)
    results = xp.zeros((sum(each.rows for each in requests), length), np.float32)
    statuses = xp.zeros(length, np.uint8)

    def work(chunk: slice) -> None:
        with runtime.lane(xp), np.errstate(all="ignore"):
            events = source.read(chunk)
            if info.folds > 1 and info.folds_by == "event" and events.numbers is None:
                raise InputError(
                    f"this model has {info.folds} folds and needs event=events.event to choose"
                )
            statuses[chunk] = events.status
            events, places = events.present()
            if len(events):
                check_sample(events, source.units)
                values, status = _finished(runtime, info, events, requests)
                results[:, chunk][:, places] = runtime.download(values, xp)
                statuses[chunk][places] = runtime.download(status, xp)

    if xp is np:
        threads = max(threads, runtime.lanes)
    chunks = even_chunks(length, runtime.chunk_size, threads)
    if threads == 1 or len(chunks) == 1:
        for chunk in chunks:
            work(chunk)
    else:
        source.read(slice(0, 1))  # so that threads do not each load a virtual array's branches
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, chunks))
    return results, statuses


def even_chunks(length: int, most: int, threads: int = 1) -> list[slice]:
    """Cut a range into equal parts, at least one, and where it pays as many for each thread."""
    count = -(-length // most)
    if length > most // 4:
        count += -count % threads
    count = max(count, 1)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]
