"""The inference loop: read a chunk, clean it, run the network by jet count, put the rows back."""

import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from monster_hep.batch import MET_RESOLUTION_RANGE, Status, namespace
from monster_hep.cleaning import Cleaned, JetCuts, clean
from monster_hep.columnar.adapter import Adapter, Needs
from monster_hep.errors import InputError
from monster_hep.kinematics import Array
from monster_hep.modelfile import ModelInfo
from monster_hep.runtimes import Runtime

Finish = Callable[[Array, Cleaned], Array]
"""Turns the network's rows for a chunk into the rows that the caller keeps."""


def needs_of(info: ModelInfo) -> Needs:
    """Return what a model reads."""
    flavour = info.architecture == "paper"
    return Needs(flavour, info.jet_extras, info.event_extras, info.takes_resolution)


def cuts_of(info: ModelInfo) -> JetCuts:
    """Return a model's jet cuts."""
    return JetCuts(info.jet_min_pt, info.jet_max_eta)


def adapter_for(info: ModelInfo, arguments: Mapping[str, Any], units: str) -> Adapter:
    """Check a call's arguments against a model."""
    if info.folds > 1 and arguments.get("event") is None:
        raise InputError(
            f"this model has {info.folds} folds and needs event=events.event to choose among them"
        )
    return Adapter(arguments, needs_of(info), units)


def _network_rows(runtime: Runtime, info: ModelInfo, cleaned: Cleaned) -> Array:
    xp = namespace(cleaned.status)
    good = cleaned.status == 0
    values = xp.zeros((runtime.rows, len(good)), dtype=xp.float32, device=good.device)
    for fold in range(info.folds):
        numbers: Array = cleaned.batch.numbers
        wanted = good if info.folds == 1 else good & (numbers % info.folds == fold)
        for events, width in cleaned.groups(wanted, runtime.batch_size):
            values[:, events] = runtime.run(fold, *cleaned.pad(events, width))
    return values


def infer(
    runtime: Runtime,
    info: ModelInfo,
    adapter: Adapter,
    *,
    rows: int,
    finish: Finish,
    threads: int,
) -> tuple[Array, Array]:
    """Return the finished rows, zero where invalid, and the status of every event.

    Args:
        runtime: Runs the network.
        info: Describes it.
        adapter: Reads the events.
        rows: How many rows ``finish`` returns.
        finish: Applied to each chunk where it was computed.
        threads: How many chunks are worked on at once.
    """
    xp = adapter.xp
    results = xp.zeros((rows, adapter.length), np.float32)
    statuses = xp.zeros(adapter.length, np.uint8)

    def work(chunk: slice) -> None:
        with runtime.lane(xp), np.errstate(all="ignore"):
            batch, status, usable = adapter.read(chunk)
            if len(batch.counts):
                cleaned = clean(runtime.upload(batch), cuts_of(info), adapter.units)
                values = finish(_network_rows(runtime, info, cleaned), cleaned)
                on_device, verdict = namespace(values), cleaned.status
                broken = ~on_device.isfinite(values).all(0) & (verdict == 0)
                verdict = on_device.where(broken, int(Status.BAD_ANSWER), verdict)
                values = on_device.where(verdict == 0, values, 0)
                results[:, chunk][:, usable] = runtime.download(values, xp)
                status[usable] = runtime.download(verdict, xp)
            statuses[chunk] = status

    if xp is np:
        threads = max(threads, runtime.lanes)
    chunks = _even_chunks(adapter.length, runtime.chunk_size, threads)
    if threads == 1 or len(chunks) == 1:
        for chunk in chunks:
            work(chunk)
    else:
        adapter.load()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, chunks))
    if "met_resolution" in adapter.layouts:
        _warn_of_resolutions(int((statuses == int(Status.BAD_RESOLUTION)).sum()))
    return results, statuses


def _even_chunks(length: int, most: int, threads: int) -> list[slice]:
    count = -(-length // most)
    if length > most // 4:
        count += -count % threads
    count = max(count, 1)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def _warn_of_resolutions(events: int) -> None:
    if events:
        low, high = MET_RESOLUTION_RANGE
        warnings.warn(
            f"events whose met_resolution is outside {low:g} to {high:g} GeV have no neutrino; "
            "to keep them, clip it to that range",
            stacklevel=2,
        )
