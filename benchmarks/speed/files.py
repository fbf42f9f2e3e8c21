"""The command line and the processor, against reading their branches plus the bare calls."""

import io
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import awkward as ak
import uproot

import monster_hep as mh
from benchmarks.speed.inputs import arguments_of, make_events, write_file
from benchmarks.speed.timing import Row, race

_CHUNK = 100_000


def _read(path: Path, branches: list[str]) -> None:
    with uproot.open(path, array_cache=None) as file:
        for _ in file["Events"].iterate(branches, step_size=_CHUNK):
            pass


def _apply(path: Path, reco: mh.NeutrinoReconstructor) -> None:
    output = path.with_suffix(".out.root")
    mh.apply(path, output, reco=reco)
    output.unlink()


def _command(path: Path, workers: int = 1, model: str = "default") -> tuple[float, float]:
    """Run the command in a process of its own; return its seconds and its peak memory in MB."""
    output, start = path.with_suffix(".out.root"), time.perf_counter()
    # Linux starts a child's peak at its parent's size, so a small process stands between.
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [Path(sys.executable).with_name("monster-hep"), "apply", path, "-o", output]
    command = [
        sys.executable,
        "-c",
        launcher,
        *command,
        "--workers",
        str(workers),
        "--model",
        model,
    ]
    kilobytes = subprocess.run(command, check=True, capture_output=True).stdout
    seconds = time.perf_counter() - start
    output.unlink()
    return seconds, int(kilobytes) / 1000


def _run(path: Path, processor: object) -> None:
    from coffea.nanoevents import NanoAODSchema
    from coffea.processor import IterativeExecutor, Runner

    runner = Runner(IterativeExecutor(status=False), schema=NanoAODSchema, chunksize=_CHUNK)
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        runner({"ttbar": [os.fspath(path)]}, processor, treename="Events")


def _touch(branches: list[str], events: ak.Array) -> dict[str, int]:
    paths = [tuple(name.split("_", 1)) for name in branches if not name.startswith("n")]
    return {"branches": len([ak.materialize(events[path]) for path in paths])}


def interface_rows(path: Path, count: int, model: str, bare: Callable[[], object]) -> Iterator[Row]:
    """A file through each interface. ``bare`` makes the same calls on arrays in memory."""
    reco, branches = mh.NeutrinoReconstructor(model), mh.required_branches(path)
    uproot_read, coffea_read, calls, function, processor, command = race(
        partial(_read, path, branches),
        partial(_run, path, partial(_touch, branches)),
        bare,
        partial(_apply, path, reco),
        partial(_run, path, mh.NeutrinoProcessor(reco, truth=None)),
        partial(_command, path, 1, model),
        seconds=0,
    )
    for name, taken, reader, reading in (
        ("`mh.apply`", function, "uproot", uproot_read),
        ("`monster-hep apply`, with Python's start", command, "uproot", uproot_read),
        ("`NeutrinoProcessor`", processor, "uproot", uproot_read),
        ("`NeutrinoProcessor`", processor, "coffea", coffea_read),
    ):
        what, meaning = f"{name}, {model}, {count:,} events", f"x (reading with {reader} + calls)"
        yield Row(what, count / taken, taken / (reading + calls), meaning, "<= 1.25")


def interfaces(source: Path, scale: float, scratch: Path) -> Iterator[Row]:
    """A million events through each interface, then ten million through the command."""
    count = int(1_000_000 * scale)
    path = write_file(scratch / "million.root", source, count)
    reco, arguments = mh.NeutrinoReconstructor(), arguments_of(make_events(source, count))

    def bare() -> None:
        reco(**arguments)
        mh.solve_w_mass(arguments["lepton"], arguments["met"])

    yield from interface_rows(path, count, "default", bare)

    large = write_file(scratch / "ten-million.root", source, 10 * count)
    (short, small_peak), (long, peak), (shared, _) = map(_command, (path, large, large), (1, 1, 2))
    what, rate = f"`monster-hep apply`, {10 * count:,} events", 10 * count / long
    yield Row(what, rate, long / short, "x the time of a tenth", "<= 11")
    yield Row(what, rate, peak / small_peak, f"x the memory of a tenth: {peak:.0f} MB", "< 700 MB")
    yield Row(f"{what}, `--workers 2`", 10 * count / shared, long / shared, "x one", ">= 1.7")
