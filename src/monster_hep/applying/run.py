"""``mh.apply``: from input files to output files, carrying on where an earlier run stopped."""

import os
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt, SkipValidation
from tqdm import tqdm

from monster_hep import __version__
from monster_hep.analysis.audit import choices_in, judge
from monster_hep.applying.outputs import Known, Output, Outputs, is_folder, one_each, one_for_all
from monster_hep.applying.summary import Summary
from monster_hep.applying.tasks import ChunkOutput, Task
from monster_hep.applying.workers import Workers, start_workers
from monster_hep.atomic import locked, remove_partials, writable
from monster_hep.errors import InputError
from monster_hep.events.conditions import check_top_mass
from monster_hep.events.plausibility import Evidence
from monster_hep.inference.reconstructor import NeutrinoReconstructor
from monster_hep.io.identity import digest, distinct
from monster_hep.io.inputs import InputFile, Inputs, resolve_inputs
from monster_hep.io.options import ReadOptions
from monster_hep.io.reader import CHUNK_SIZE, naming, portable
from monster_hep.io.variations import Wanted
from monster_hep.io.writer import FileFormat, open_writer
from monster_hep.options import checked_call

_BAR = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"

Agreed = dict[str | None, Evidence]
"""By dataset, the choices that its finished files made."""


@checked_call
def apply(
    inputs: SkipValidation[Inputs],
    output: str | os.PathLike[str],
    *,
    read: ReadOptions | None = None,
    reco: NeutrinoReconstructor | None = None,
    variations: Wanted = (),
    workers: PositiveInt = 1,
    scheduler: str | None = None,
    entry_start: NonNegativeInt = 0,
    entry_stop: int | None = None,
    chunk_size: PositiveInt = CHUNK_SIZE,
    file_format: FileFormat | None = None,
    progress: bool = False,
) -> Summary:
    """Write the model's answer and its baseline's for every entry of the inputs, in order.

    An output appears whole or not at all. One that an earlier run made from the same input, model
    and settings is kept, so a rerun carries on. A rerun that would leave a folder with an event
    twice, or with outputs that were made in different ways, is refused.

    Args:
        inputs: Paths, URLs, globs or coffea filesets.
        output: A ``.root`` or ``.parquet`` file for all the rows, or a folder for a file per input.
        read: The layout, tagger, MET and selection. The model's extra inputs are added to it.
        reco: The reconstructor; by default, the default model.
        variations: Stored ones to reconstruct in the same pass: ``"all"``, names, or patterns
            such as ``"jes*"``.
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
    check_top_mass(read.top_mass, reco.signature)
    read = portable(read)
    folder, failures = is_folder(output, file_format), list[InputError]()
    path = writable(output, folder=folder)
    files = resolve_inputs(inputs)
    known = distinct(files, read, per_dataset=folder, failures=failures if folder else None)
    about = _about(
        known,
        read,
        reco,
        [entry_start, entry_stop],
        [file_format == "parquet", *sorted(variations)],
    )

    def tasks_of(file: InputFile) -> list[Task]:
        spans, identity = file.spans(entry_start, entry_stop), known[file]
        size = identity.size // len(spans)
        return [
            Task(file, identity, size, span, read, reco, chunk_size, variations) for span in spans
        ]

    if folder:
        path.mkdir(parents=True, exist_ok=True)
    with locked(path, wait=False):
        suffix = f".{file_format or 'root'}"
        outputs = (
            one_each(path, suffix, known, about) if folder else one_for_all(path, known, about)
        )
        remove_partials(path, recursive=folder)
        outputs.move_kept()
        tasks = {
            each.path: [task for file in each.files for task in tasks_of(file)]
            for each in outputs.planned
            if not each.kept
        }
        with start_workers(workers, scheduler, uses_gpu=reco.device.startswith("cuda")) as pool:
            summary = Summary(reco.fingerprint)
            failures += _make(outputs, tasks, pool, summary, progress)
    if failures:
        raise _combined(failures, summary) from failures[0]
    return summary


def _about(
    known: Known,
    read: ReadOptions,
    reco: NeutrinoReconstructor,
    entries: list[int | None],
    further: list[Any],
) -> dict[str, Any]:
    """What every output says of how it was made."""
    trees = sorted({read.tree or file.tree or "" for file in known} - {"", "Events"})
    made_by = {"version": __version__, "fingerprint": reco.fingerprint, "trees": trees}
    settings = digest([made_by, asdict(replace(read, tree=None)), entries, further])
    return made_by | {"estimator": reco.estimator, "settings": settings, "entries": entries}


def _make(
    outputs: Outputs,
    tasks: dict[Path, list[Task]],
    pool: Workers,
    summary: Summary,
    progress: bool,
) -> list[InputError]:
    failures, agreed = [], defaultdict[str | None, Evidence](Evidence)
    for metadata in (*outputs.others, *(each.kept for each in outputs.planned if each.kept)):
        agreed[metadata.get("dataset")] += Evidence(map(tuple, metadata["agreed"]))
    everything = [task for group in tasks.values() for task in group]
    results, hidden = pool.results(everything), None if progress and tasks else True
    with tqdm(total=sum(task.size for task in everything), bar_format=_BAR, disable=hidden) as bar:
        for output in outputs.planned:
            try:
                if not output.kept:
                    # The tasks come first, so that zip takes no result of the next output.
                    own = zip(tasks[output.path], results, strict=False)
                    _write(output, own, agreed, bar, outputs.remove_stale)
                summary.add(output.path, output.kept or output.metadata, reused=bool(output.kept))
            except InputError as error:
                failures.append(error)
                deque(own, maxlen=0)
    return failures


def _write(
    output: Output,
    tasks: Iterator[tuple[Task, Iterator[ChunkOutput]]],
    agreed: Agreed,
    bar: Any,
    before_it_appears: Callable[[Path], None],
) -> None:
    counts, choices, made = Counter[str](), set(), defaultdict[str | None, Evidence](Evidence)
    try:
        with open_writer(output.path, output.metadata) as writer:
            for task, chunks in tasks:
                dataset, own_counts = task.file.dataset, Counter[str]()
                evidence = choices_in(agreed[dataset] + made[dataset])
                with naming(task.file):
                    for chunk in chunks:
                        judge(evidence := evidence + chunk.evidence)
                        for tree, columns in chunk.trees.items():
                            writer.write(columns, tree)
                        own_counts.update(chunk.counts)
                        choices.add(chunk.choices)
                        bar.update(chunk.size)
                    judge(evidence, own_counts)
                counts, made[dataset] = counts + own_counts, choices_in(evidence)
            output.metadata.update(counts=dict(counts), choices=sorted(choices - {""}))
            output.metadata["agreed"] = sorted(sum(made.values(), Evidence()))
            before_it_appears(output.path)
    except OSError as error:  # The writers' own errors name no file, or only the hidden one.
        raise OSError(f"cannot write {output.path}: {error.strerror or error}") from error
    agreed.update(made)


def _combined(failures: Sequence[InputError], summary: Summary) -> InputError:
    lines = list(dict.fromkeys(map(str, failures)))
    if done := len(summary.outputs):
        lines.append(f"{done} of {done + len(failures)} outputs are complete; a rerun keeps them")
    return InputError("\n".join(lines))
