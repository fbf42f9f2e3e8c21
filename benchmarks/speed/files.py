"""The command line and the processor, against reading their branches plus the bare calls."""

import io
import os
import shutil
import statistics
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

import monster_hep as mh
from benchmarks.speed.calls import against_plain
from benchmarks.speed.inputs import arguments_of, make_events, write_file
from benchmarks.speed.timing import Row, race

_CHUNK = 100_000
_COMMAND = Path(sys.executable).with_name("monster-hep")
_CMS_TAG = "btagDeepFlavB:0.3"


def _read(path: Path, branches: list[str]) -> None:
    with uproot.open(path, array_cache=None) as file:
        for _ in file["Events"].iterate(branches, step_size=_CHUNK):
            pass


def apply(path: Path, **options: object) -> None:
    """Run ``mh.apply`` to a new output."""
    output = path.with_suffix(".out.root")
    mh.apply(path, output, **options)
    output.unlink()


def command(*words: object) -> tuple[float, float]:
    """Run a command in a process of its own; return its seconds and its peak memory in MB."""
    # Linux starts a child's peak at its parent's size, so a small process stands between.
    launcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    program = [sys.executable, "-c", launcher, _COMMAND]
    seconds, kilobytes = subprocess.check_output([*program, *map(str, words)]).split()
    return float(seconds), int(kilobytes) / 1000


def _unmeasured(*words: object) -> None:
    """Run a command with no process between, for a caller that times it."""
    subprocess.run([_COMMAND, *map(str, words)], check=True, capture_output=True)


def apply_command(path: Path, *words: object, run: Callable[..., Any] = command) -> Any:
    """Run ``apply`` to a new output, and return what ``run`` does."""
    output = path.with_suffix(".out.root")
    figures = run("apply", path, "-o", output, *words)
    output.unlink()
    return figures


def _run(path: Path, processor: object, **more: object) -> None:
    from coffea.nanoevents import NanoAODSchema
    from coffea.processor import IterativeExecutor, Runner

    runner = Runner(IterativeExecutor(status=False), schema=NanoAODSchema, chunksize=_CHUNK)
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        runner({"ttbar": {"files": {os.fspath(path): "Events"}, **more}}, processor)


def interface_rows(
    path: Path, count: int, model: str, bare: Callable[[], object], btag: str = "btag"
) -> Iterator[Row]:
    """A file through each interface. ``bare`` makes the same calls on arrays in memory."""
    reco, read = mh.NeutrinoReconstructor(model), mh.ReadOptions(btag=btag)
    branches = mh.required_branches(path, read)
    own = mh.NeutrinoProcessor(reco, truth=None, weight=None, btag=btag)
    reading, calls, function, shell, processor, preloaded = race(
        partial(_read, path, branches),
        bare,
        partial(apply, path, reco=reco, read=read),
        partial(apply_command, path, "--model", model, "--btag", btag, run=_unmeasured),
        partial(_run, path, own),
        partial(_run, path, own, preload=branches),
        seconds=0,
        rounds=7,
    )
    for name, taken in {
        "`mh.apply`": function,
        "`monster-hep apply`": shell,
        "`NeutrinoProcessor`": processor,
        "`NeutrinoProcessor` with `preload`": preloaded,
    }.items():
        what = f"{name}, {model}, {count:,} events"
        yield Row(what, count / taken, taken / (reading + calls), "x the time of reading + calls")


def interfaces(source: Path, scale: float, scratch: Path) -> Iterator[Row]:
    """A million events through each interface."""
    count = int(1_000_000 * scale)
    path = write_file(scratch / "million.root", source, count)
    reco, arguments = mh.NeutrinoReconstructor(), arguments_of(make_events(source, count))

    def bare() -> None:
        reco(**arguments)
        mh.solve_w_mass(arguments["lepton"], arguments["met"])

    yield from interface_rows(path, count, "default", bare)
    one, two = race(*(partial(apply_command, path, "--workers", n) for n in (1, 2)), rounds=3)
    yield Row(f"`monster-hep apply --workers 2`, {count:,} events", count / two, one / two, "x one")


def growth(
    models: list[str], jets: int, source: Path, scale: float, scratch: Path
) -> Iterator[Row]:
    """Ten million events against one million."""
    count = int(1_000_000 * scale)
    paths = [write_file(scratch / f"{n}.root", source, n * count, jets=jets) for n in (1, 10)]
    for model in models:
        (short, least), (long, peak) = (apply_command(path, "--model", model) for path in paths)
        what = f"`monster-hep apply`, {model}, {10 * count:,} events"
        meaning = f"x the time of a tenth, and {peak / least:.2f} x its memory: {peak:.0f} MB"
        yield Row(what, 10 * count / long, long / short, meaning)


def evaluation(source: Path, scale: float, scratch: Path) -> Iterator[Row]:
    """Two models and their baseline, with the report."""
    words = ["evaluate", source, "--min-jets", 4, "--min-btags", 2, "-o", scratch / "report.html"]
    count = len(mh.evaluate(source, read=mh.ReadOptions(min_jets=4, min_btags=2)).comparison)
    taken = statistics.median(command(*words)[0] for _ in range(3 if scale >= 1 else 1))
    yield Row(f"`monster-hep evaluate` with a report, {count:,} events", count / taken, taken, "s")


def nanoaod(source: Path, scale: float, scratch: Path) -> Iterator[Row]:
    """A file of CMS's own: as it is, and its selected events repeated."""
    from coffea.nanoevents import NanoEventsFactory

    with warnings.catch_warnings(action="ignore"):
        events = NanoEventsFactory.from_root({str(source): "Events"}).events()
    reco, objects = mh.NeutrinoReconstructor(), mh.select_objects(events, btag=_CMS_TAG)
    given = {k: x for k, x in objects.arguments().items() if x is not None}
    selected = np.flatnonzero(~ak.is_none(objects.lepton))
    count = max(int(100_000 * scale), 2)
    repeated = {k: ak.to_packed(x[np.resize(selected, count)]) for k, x in given.items()}
    yield against_plain(f"`reco`, CMS NanoAOD, {count:,} events", partial(reco, **repeated), count)
    path = Path(shutil.copyfile(source, scratch / "nanoaod.root"))
    for row in interface_rows(path, len(events), "default", partial(reco, **given), _CMS_TAG):
        yield row._replace(what=row.what.replace("default", "CMS NanoAOD"))
