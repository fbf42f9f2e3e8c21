"""Print the table of speed ratios."""

import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click
import torch

import monster_hep as mh
from benchmarks.speed import calls, files, peers, tops
from benchmarks.speed.gpu import gpu_calls
from benchmarks.speed.timing import Row
from benchmarks.speed.training import training
from benchmarks.speed.variations import variations
from monster_hep.nn.devices import checked_device

SECTIONS = {
    "calls": calls.point_estimates,
    "baseline": calls.baseline,
    "posterior": calls.posteriors,
    "start": calls.start_up,
    "files": files.interfaces,
    "nanoaod": files.nanoaod,
    "variations": variations,
    "evaluate": files.evaluation,
    "training": training,
    "lepton_jets": tops.lepton_jets,
    "dilepton": tops.dilepton,
    "growth": partial(files.growth, ["default", "lepton_jets"], 4),
    "dilepton_growth": partial(files.growth, ["dilepton"], 2),
    "nu_flows": peers.nu_flows,
    "nu2_flows": peers.nu2_flows,
    "spanet": peers.spanet,  # last, since importing it changes the process's settings
}


@click.command()
@click.option("--source", type=click.Path(exists=True, path_type=Path), default=mh.sample_path())
@click.option(
    "--pairs", type=click.Path(exists=True, path_type=Path), default=mh.sample_path("dilepton")
)
@click.option("--nanoaod", type=click.Path(exists=True, path_type=Path), help="A file of CMS's.")
@click.option("--device", default="cpu", show_default=True)
@click.option("--only", multiple=True, type=click.Choice(list(SECTIONS)), help="May be repeated.")
@click.option("--scale", default=1.0, show_default=True, help="Multiplies the numbers of events.")
def main(
    source: Path,
    pairs: Path,
    nanoaod: Path | None,
    device: str,
    only: tuple[str, ...],
    scale: float,
) -> None:
    """Time every interface on an idle machine, with events drawn from SOURCE, or from PAIRS."""
    torch.set_num_threads(1)
    sections = SECTIONS
    if checked_device(device).type == "cuda":
        on_gpu = {"calls": gpu_calls, "training": training}
        sections = {name: partial(section, device=device) for name, section in on_gpu.items()}
    sources = {"nanoaod": nanoaod} | dict.fromkeys(
        ("dilepton", "dilepton_growth", "nu2_flows"), pairs
    )
    rows: list[Row] = []
    for name, section in sections.items():
        if (name in only or not only) and (events := sources.get(name, source)):
            with tempfile.TemporaryDirectory() as scratch:
                rows += section(events, scale, Path(scratch))
    click.echo("\n".join(table(rows)))


def table(rows: list[Row]) -> Iterator[str]:
    """Markdown. A rate that was timed beside plain is given at plain's median pace."""
    yield "| What | Events/s | Ratio |\n|---|--:|---|"
    if rates := [row.plain for row in rows if row.plain]:
        plain, spread = statistics.median(rates), f"{min(rates):,.0f} to {max(rates):,.0f}"
        rows = [Row(f"plain, batch 512 (from {spread})", plain, 1, "x plain"), *rows]
    for row in rows:
        events = row.ratio * plain if row.plain else row.events_per_second
        rate = f"{float(f'{events:.3g}'):,.0f}" if events else ""
        yield f"| {row.what} | {rate} | {float(f'{row.ratio:.3g}'):g} {row.meaning} |"


if __name__ == "__main__":
    main()
