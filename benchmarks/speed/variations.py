"""One pass over twenty stored variations, against a run for each and for the nominal."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from benchmarks import ntuples
from benchmarks.speed.files import apply, apply_command
from benchmarks.speed.inputs import make_events
from benchmarks.speed.timing import Row, race

_STYLES = {
    "post-processed NanoAOD": (ntuples.post_processed, "Events"),
    "TopCPToolkit": (ntuples.with_suffixes, "reco"),
}


def _write(path: Path, tree: str, branches: ntuples.Branches, repeats: int = 1) -> Path:
    branches = ntuples.grouped({name: ak.Array(values) for name, values in branches.items()})
    with uproot.recreate(path, compression=uproot.ZSTD(1)) as file:
        events = file.mktree(tree, {name: x.type.content for name, x in branches.items()})
        for _ in range(repeats):
            events.extend(branches)
    return path


def variations(source: Path, scale: float, scratch: Path) -> Iterator[Row]:
    """Through the command and the function. Each separate run has a file of its own branches."""
    count = int(50_000 * scale)
    events = make_events(source, count).items()
    columns = {f"{name}_{field}": each[field] for name, each in events for field in each.fields}
    columns |= {"run": np.ones(count, np.uint32), "event": np.arange(count)}
    for style, (build, tree) in _STYLES.items():
        stored, plain = build(columns)
        path, large = (_write(scratch / f"all{n}.root", tree, stored, n) for n in (2, 8))
        apart = [_write(scratch / f"{name}.root", tree, x, 2) for name, x in plain.items()]
        what = f"{len(plain) - 1} variations, {style}, {2 * count:,} events"
        meaning = f"x the time of {len(plain)} runs"
        whole, parts = race(
            partial(apply, path, variations="all"),
            lambda apart=apart: list(map(apply, apart)),
            seconds=0,
            rounds=1,
        )
        yield Row(f"`mh.apply`, {what}", 2 * count / whole, whole / parts, meaning)
        (whole, least), (_, peak) = (apply_command(x, "--variations", "all") for x in (path, large))
        parts = sum(apply_command(each)[0] for each in apart[:: 1 if scale >= 1 else 21])
        memory = f"; four times the events take {peak / least:.2f} x its {least:.0f} MB"
        yield Row(
            f"`monster-hep apply`, {what}", 2 * count / whole, whole / parts, meaning + memory
        )
