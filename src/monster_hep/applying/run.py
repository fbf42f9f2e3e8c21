"""``mh.apply``: from input files to output files, carrying on where an earlier run stopped."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path
from typing import Any

import fsspec
from tqdm import tqdm

from monster_hep.applying.outputs import assign_outputs, digest, earlier_metadata
from monster_hep.applying.summary import Summary
from monster_hep.applying.tasks import Rows, Task
from monster_hep.applying.workers import start_workers
from monster_hep.atomic import remove_partials
from monster_hep.errors import InputError
from monster_hep.io.inputs import InputFile, Inputs, resolve_inputs
from monster_hep.io.options import ReadOptions
from monster_hep.io.reader import CHUNK_SIZE, open_planned, split
from monster_hep.io.writer import open_writer
from monster_hep.reconstructor import NeutrinoReconstructor

# Enough tasks to keep every worker busy to the end, each small enough to send back whole.
_TASKS_PER_WORKER = 4
_MAX_CHUNKS_PER_TASK = 3


@dataclass
class _Output:
    """One output file, with a task for each of its inputs."""

    path: Path
    tasks: list[Task] = field(default_factory=list)
    boundaries: list[Sequence[int]] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)

    def split_tasks(self, size: int) -> list[Task]:
        return [
            replace(task, entries=entries)
            for task, boundaries in zip(self.tasks, self.boundaries, strict=True)
            for entries in split(task.entries, boundaries, size)
        ]


def apply(
    inputs: Inputs,
    output: str | os.PathLike[str],
    *,
    read: ReadOptions | None = None,
    reco: NeutrinoReconstructor | None = None,
    workers: int = 1,
    scheduler: str | None = None,
    entry_start: int = 0,
    entry_stop: int | None = None,
    chunk_size: int = CHUNK_SIZE,
    file_format: str | None = None,
    progress: bool = False,
) -> Summary:
    """Write both neutrinos for every entry of the inputs, in order.

    An output appears whole or not at all. One that an earlier run made from the same input, model
    and settings is kept, so a rerun carries on.

    Args:
        inputs: Paths, URLs, globs or coffea filesets.
        output: A ``.root`` or ``.parquet`` file for all the rows, or a folder for a file per input.
        read: The layout, tagger, MET and selection. The model's extra inputs are added to it.
        reco: The reconstructor; by default, the default model.
        workers: The number of local processes.
        scheduler: The address of a Dask scheduler whose workers can read the inputs.
        entry_start: The first entry of each input.
        entry_stop: The entry of each input to stop before.
        chunk_size: The number of entries reconstructed at once.
        file_format: ``"root"`` (the default) or ``"parquet"``, for the files of a folder.
        progress: Show a progress bar on a terminal.

    Raises:
        InputError: An input cannot be used. The outputs of the other inputs are still written.
    """
    if min(workers, chunk_size) < 1:
        raise InputError("workers and chunk_size must be at least 1")
    if entry_start < 0 or (entry_stop is not None and entry_stop < entry_start):
        raise InputError("entry_start must be at least 0, and entry_stop at least entry_start")
    reco = reco or NeutrinoReconstructor()
    extras = (*reco.info.jet_extras, *reco.info.event_extras)
    read = replace(read or ReadOptions(), extras=extras, truth=None, weight=None)

    summary, failures, pending = Summary(reco.fingerprint), [], []
    for path, files in assign_outputs(resolve_inputs(inputs), output, file_format).items():
        try:
            each = _prepare(path, files, read, reco, slice(entry_start, entry_stop), chunk_size)
            earlier = earlier_metadata(path)
            in_folder = path != Path(output).expanduser()
            if in_folder and earlier and earlier.get("paths") != each.metadata["paths"]:
                raise InputError(f"{path} was made from another file than {files[0]}: delete it")
        except InputError as error:
            failures.append(error)
            continue
        if earlier.get("identity") == each.metadata["identity"]:
            summary.add(path, earlier, reused=True)
        else:
            pending.append(each)

    total = sum(len(task.entries) for each in pending for task in each.tasks)
    with (
        start_workers(workers, scheduler, uses_gpu=reco.device != "cpu") as pool,
        tqdm(
            total=total, unit=" events", unit_scale=True, disable=None if progress else True
        ) as bar,
    ):
        share = total // (pool.size * _TASKS_PER_WORKER)
        size = min(max(share, chunk_size), chunk_size * _MAX_CHUNKS_PER_TASK)
        tasks = [each.split_tasks(size) if pool.executor else each.tasks for each in pending]
        results = pool.results(chain.from_iterable(tasks))
        for each, its_tasks in zip(pending, tasks, strict=True):
            its_results = islice(results, len(its_tasks))
            try:
                _write(each, chain.from_iterable(its_results), bar)
                summary.add(each.path, each.metadata, reused=False)
            except InputError as error:
                failures.append(error)
                for _ in its_results:  # Pass over the rest, to reach the next output's.
                    pass
    if failures:
        raise _combined(failures, summary) from failures[0]
    return summary


def _prepare(
    path: Path,
    files: Sequence[InputFile],
    read: ReadOptions,
    reco: NeutrinoReconstructor,
    entries: slice,
    chunk_size: int,
) -> _Output:
    """Check the inputs of one output, and describe all that its content depends on."""
    output = _Output(path)
    sources = []
    for file in files:
        with open_planned(file, read) as (source, plan):
            chosen = range(source.entries)[entries]
            output.tasks.append(
                Task(replace(file, tree=source.tree), plan, chosen, chunk_size, reco)
            )
            output.boundaries.append(source.boundaries(plan.branches))
            system, location = fsspec.url_to_fs(file.path)
            sources.append(
                [system.info(location), source.tree, source.entries, chosen, asdict(plan)]
            )
    release = version("monster-hep")
    output.metadata = {
        "version": release,
        "fingerprint": reco.fingerprint,
        "estimator": reco.estimator,
        "choices": sorted({task.plan.describe() for task in output.tasks}),
        "inputs": [Path(str(file)).name for file in files],
        "paths": digest([os.path.realpath(str(file)) for file in files]),
        "identity": digest([release, reco.fingerprint, sources]),
    }
    return output


def _write(output: _Output, chunks: Iterator[Rows], bar: Any) -> None:
    counts: Counter[str] = Counter()
    remove_partials(output.path)
    try:
        with open_writer(output.path, output.metadata) as writer:
            for rows in chunks:
                writer.write(rows.columns)
                counts.update(rows.counts)
                bar.update(sum(rows.counts.values()))
            output.metadata["counts"] = dict(+counts)
    except OSError as error:  # The writers' own errors name no file, or only the hidden one.
        raise OSError(f"cannot write {output.path}: {error.strerror or error}") from error


def _combined(failures: Sequence[InputError], summary: Summary) -> InputError:
    lines = list(dict.fromkeys(map(str, failures)))
    if done := len(summary.outputs):
        lines.append(f"{done} of {done + len(failures)} outputs are complete; a rerun keeps them")
    return InputError("\n".join(lines))
