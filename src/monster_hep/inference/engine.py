"""The inference loop: read a chunk, clean it, run the network by jet count, put the rows back."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from monster_hep.arrays import Array, columns_at, namespace
from monster_hep.errors import InputError
from monster_hep.events.cleaning import Batch, Cleaned, clean
from monster_hep.events.conditions import check_constants
from monster_hep.events.flat import Events, EventSource, Status
from monster_hep.events.plausibility import check_sample
from monster_hep.inference.runtimes import Runtime
from monster_hep.model.info import ModelInfo

_USUAL_ROWS = 200
"""With more outputs, as of a ttbar posterior, a chunk has fewer events, to bound its memory."""


class Request(NamedTuple):
    """An output of the graph, and how a chunk of it becomes the ``rows`` that the caller keeps."""

    output: str
    rows: int
    finish: Callable[[Array, Cleaned], Array]


def _outputs(runtime: Runtime, info: ModelInfo, cleaned: Cleaned) -> dict[str, Array]:
    xp, good = namespace(cleaned.status), cleaned.status == 0
    folds = info.fold_of(cleaned.batch.numbers, cleaned.batch.direction()[0])
    groups = [
        (fold, *group)
        for fold in range(info.folds)
        for group in cleaned.groups(
            good if folds is None else good & (folds == fold), runtime.batch_size, runtime.undivided
        )
    ]
    # One step at a time for all, since a run of the network empties the processor's cache.
    inputs = [(fold, *cleaned.pad(events, width)) for fold, events, width in groups]
    runs = [runtime.run(*each) for each in inputs]
    # A bad event takes column 0, of zeros. Gathering columns is far faster than scattering them.
    places, start = xp.zeros(len(good), dtype=xp.int64, device=good.device), 1
    for _, events, _ in groups:
        places[events] = xp.arange(start, start := start + len(events), device=good.device)
    zeros = [xp.zeros((n, 1), dtype=xp.float32, device=good.device) for n in runtime.rows.values()]
    return {
        name: columns_at(xp.concat(parts, axis=1), places)
        for name, *parts in zip(runtime.rows, zeros, *runs, strict=True)
    }


def _finished(
    runtime: Runtime, info: ModelInfo, events: Events, requests: Sequence[Request]
) -> tuple[Array, Array]:
    cleaned = clean(runtime.upload(Batch.of(events, info.signature)), info.cuts)
    outputs, xp = _outputs(runtime, info, cleaned), namespace(cleaned.status)
    first, *others = (each.finish(outputs[each.output], cleaned) for each in requests)
    values = xp.concat((first, *others)) if others else first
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
    size = runtime.chunk_size * _USUAL_ROWS // max(sum(runtime.rows.values()), _USUAL_ROWS)
    chunks = even_chunks(length, size, threads)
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
