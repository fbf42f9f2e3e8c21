"""Print the table of speed ratios."""

import tempfile
from functools import partial
from pathlib import Path

import click
import torch

import monster_hep as mh
from benchmarks.speed import calls, files, tops
from benchmarks.speed.gpu import gpu_calls
from benchmarks.speed.training import training
from monster_hep.nn.devices import checked_device

SECTIONS = {
    "calls": calls.point_estimates,
    "baseline": calls.baseline,
    "posterior": calls.posteriors,
    "start": calls.start_up,
    "files": files.interfaces,
    "training": training,
    "lepton_jets": tops.lepton_jets,
    "dilepton": tops.dilepton,
}


@click.command()
@click.option("--source", type=click.Path(exists=True, path_type=Path), default=mh.sample_path())
@click.option(
    "--pairs", type=click.Path(exists=True, path_type=Path), default=mh.sample_path("dilepton")
)
@click.option("--device", default="cpu", show_default=True)
@click.option("--only", multiple=True, type=click.Choice(list(SECTIONS)), help="May be repeated.")
@click.option("--scale", default=1.0, show_default=True, help="Multiplies the numbers of events.")
def main(source: Path, pairs: Path, device: str, only: tuple[str, ...], scale: float) -> None:
    """Time every interface on an idle machine, with events drawn from SOURCE, or from PAIRS."""
    torch.set_num_threads(1)
    sections = SECTIONS
    if checked_device(device).type == "cuda":
        on_gpu = {"calls": gpu_calls, "training": training}
        sections = {name: partial(section, device=device) for name, section in on_gpu.items()}
    click.echo("| What | Events/s | Ratio | Target |\n|---|--:|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, section in sections.items():
            events = pairs if name == "dilepton" else source
            for row in section(events, scale, Path(scratch)) if name in only or not only else ():
                rate = float(f"{row.events_per_second:.3g}")
                ratio = f"{float(f'{row.ratio:.3g}'):g} {row.meaning}"
                click.echo(
                    f"| {row.what} | {rate:,.{0 if rate > 10 else 1}f} | {ratio} | {row.target} |"
                )


if __name__ == "__main__":
    main()
