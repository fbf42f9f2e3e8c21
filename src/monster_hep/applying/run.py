"""``mh.apply``: from input files to output files, carrying on where an earlier run stopped."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt, SkipValidation
from tqdm import tqdm

from monster_hep.applying.outputs import assign_outputs, digest, earlier_metadata
from monster_hep.applying.summary import Summary
from monster_hep.applying.tasks import ChunkOutput, Task
from monster_hep.applying.workers import start_workers
from monster_hep.atomic import remove_partials
from monster_hep.errors import InputError
from monster_hep.inference.reconstructor import NeutrinoReconstructor
from monster_hep.io.inputs import InputFile, Inputs, resolve_inputs
from monster_hep.io.layout import load_layout
from monster_hep.io.options import ReadOptions
from monster_hep.io.reader import CHUNK_SIZE, stamp
from monster_hep.io.writer import FileFormat, open_writer
from monster_hep.options import checked_call

_BAR = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


@dataclass(frozen=True)
class _Output:
    """One output file, with a task for each of its inputs."""

    path: Path
    tasks: list[Task]
    metadata: dict[str, Any]


@checked_call
def apply(
    inputs: SkipValidation[Inputs],
    output: str | os.PathLike[str],
    *,
    read: ReadOptions | None = None,
    reco: NeutrinoReconstructor | None = None,
    workers: PositiveInt = 1,
    scheduler: str | None = None,
    entry_start: NonNegativeInt = 0,
    entry_stop: int | None = None,
    chunk_size: PositiveInt = CHUNK_SIZE,
    file_format: FileFormat | None = None,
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
        progress: Show a progress bar, if there is a terminal.

    Raises:
        InputError: An input cannot be used. The outputs of the other inputs are still written.

    Examples:
        >>> import monster_hep as mh
        >>> apply(mh.sample_path(), "friends/", read=mh.ReadOptions(min_jets=4)).counts
        Counter({'ok': 1261, 'no_lepton': 739})
    """
    if entry_stop is not None and entry_stop < entry_start:
        raise InputError("entry_stop must be at least entry_start")
    reco = reco or NeutrinoReconstructor()
    read = replace(read or ReadOptions(), extras=reco.signature.extras, truth=None, weight=())
    if read.layout is not None:
        read = replace(read, layout=load_layout(read.layout))
    new_task = partial(
        Task, entries=slice(entry_start, entry_stop), read=read, reco=reco, chunk_size=chunk_size
    )
    settings = [asdict(read), entry_start, entry_stop]

    summary, failures, pending = Summary(reco.fingerprint), [], []
    for path, files in assign_outputs(resolve_inputs(inputs), output, file_format).items():
        try:
            stamps = [stamp(file) for file in files]
            metadata = _describe(files, reco, [stamps, settings])
            in_folder = path != Path(output).expanduser()
            earlier = earlier_metadata(path, metadata["paths"] if in_folder else None)
        except InputError as error:
            failures.append(error)
            continue
        if earlier.get("identity") == metadata["identity"]:
            summary.add(path, earlier, reused=True)
        else:
            sizes = (found["size"] or 1 for found in stamps)
            pending.append(_Output(path, list(map(new_task, files, sizes)), metadata))

    tasks = [task for each in pending for task in each.tasks]
    total = sum(task.size for task in tasks)
    with (
        start_workers(workers, scheduler, uses_gpu=reco.device != "cpu") as pool,
        tqdm(total=total, bar_format=_BAR, disable=None if progress and tasks else True) as bar,
    ):
        results = pool.results(tasks)
        for each in pending:
            try:
                _write(each, chain.from_iterable(islice(results, len(each.tasks))), bar)
                summary.add(each.path, each.metadata, reused=False)
            except InputError as error:
                failures.append(error)
    if failures:
        raise _combined(failures, summary) from failures[0]
    return summary


def _describe(
    files: Sequence[InputFile], reco: NeutrinoReconstructor, depends_on: Any
) -> dict[str, Any]:
    """An output's metadata, known without opening its inputs."""
    release = version("monster-hep")
    trees = [file.tree for file in files]
    return {
        "version": release,
        "fingerprint": reco.fingerprint,
        "estimator": reco.estimator,
        "inputs": [Path(str(file)).name for file in files],
        "paths": digest(
            [str(file) if "://" in file.path else Path(file).resolve() for file in files]
        ),
        "identity": digest([release, reco.fingerprint, trees, depends_on]),
    }


def _write(output: _Output, chunks: Iterator[ChunkOutput], bar: Any) -> None:
    counts: Counter[str] = Counter()
    choices = set()
    remove_partials(output.path)
    try:
        with open_writer(output.path, output.metadata) as writer:
            for rows in chunks:
                writer.write(rows.columns)
                counts.update(rows.counts)
                choices.add(rows.choices)
                bar.update(rows.size)
            output.metadata.update(counts=dict(+counts), choices=sorted(choices))
    except OSError as error:  # The writers' own errors name no file, or only the hidden one.
        raise OSError(f"cannot write {output.path}: {error.strerror or error}") from error


def _combined(failures: Sequence[InputError], summary: Summary) -> InputError:
    lines = list(dict.fromkeys(map(str, failures)))
    if done := len(summary.outputs):
        lines.append(f"{done} of {done + len(failures)} outputs are complete; a rerun keeps them")
    return InputError("\n".join(lines))
