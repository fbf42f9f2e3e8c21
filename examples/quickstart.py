"""Reconstruct the neutrinos of the bundled ttbar sample; write the columns and a plot."""

from pathlib import Path

import click
import hist
import matplotlib.pyplot as plt
import numpy as np
from coffea.processor import IterativeExecutor, Runner

import monster_hep as mh

STYLES = {
    "truth": {"label": "Truth", "histtype": "fill", "color": "0.85"},
    "baseline": {"label": "W-mass constraint", "color": "C1", "yerr": False},
    "network": {"label": "Network", "color": "C0", "yerr": False, "linewidth": 2},
}


def plot(histograms: dict[str, hist.Hist], path: Path) -> None:
    figure, axes = plt.subplots(2, 2, figsize=(10, 7.5), layout="constrained")
    for ax, name in zip(axes.flat, ["pt", "eta", "delta_pz", "delta_p"], strict=True):
        histogram = histograms[name]
        for method, style in STYLES.items():
            if method in histogram.axes["method"]:
                histogram[method, :: hist.rebin(2)].plot(ax=ax, flow="none", **style)
        ax.set_ylabel("Events")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.suptitle("Simulated single-lepton ttbar: spectra (top) and errors (bottom)")
    figure.savefig(path, dpi=120)


def p68(errors: hist.Hist) -> float:
    """The error that 68% of events stay below."""
    share = np.cumsum(errors.values()) / errors.sum(flow=True).value
    return float(np.interp(0.68, share, errors.axes[0].edges[1:]))


@click.command(help=__doc__)
@click.argument("output", type=click.Path(file_okay=False, path_type=Path), default="quickstart")
def main(output: Path) -> None:
    fileset = {"ttbar": {"files": {str(mh.sample_path()): "Events"}}}
    run = Runner(IterativeExecutor(), schema=mh.NeutrinoSchema)
    result = run(fileset, mh.NeutrinoProcessor(btag="btag", output=output))["ttbar"]
    plot(result["histograms"], output / "neutrinos.png")

    click.echo(f"Reconstructed {result['counts']['ok']} of {result['counts'].total()} events.")
    for method in ("network", "baseline"):
        error = p68(result["histograms"]["delta_p"][method, :])
        click.echo(f"{STYLES[method]['label']}: 68% are within {error:.0f} GeV of the truth")
    click.echo(f"Columns: {result['files'][0]}\nPlot: {output / 'neutrinos.png'}")


if __name__ == "__main__":
    main()
