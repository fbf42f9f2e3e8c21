"""A lepton+jets analysis: selection, jet energy scale variations, m_tt and the top's pT."""

from pathlib import Path

import awkward as ak
import click
import hist
import matplotlib.pyplot as plt
import numpy as np
from coffea.processor import FuturesExecutor, ProcessorABC, Runner

import monster_hep as mh

JET_SCALES = {"nominal": 1.0, "JES up": 1.03, "JES down": 0.97}
SPECTRA = {
    "m_tt": (20, 250, 1250, r"$m_{t\bar{t}}$ [GeV]"),
    "top_pt": (16, 0, 400, r"Hadronic top $p_T$ [GeV]"),
}


def select_lepton(events: ak.Array) -> ak.Array:
    """The one lepton, or None. Add your identification, isolation and trigger cuts here."""
    fields = ["pt", "eta", "phi", "mass", "charge", "pdgId"]  # so that no other branch is read
    leptons = ak.concatenate([events.Electron[fields], events.Muon[fields]], axis=1)
    leptons = ak.with_name(leptons, "PtEtaPhiMCandidate")
    leptons = leptons[(leptons.pt > 25) & (abs(leptons.eta) < 2.4)]
    return ak.mask(ak.firsts(leptons), ak.num(leptons) == 1)


def scale_jets(events: ak.Array, scale: float) -> tuple[ak.Array, ak.Array]:
    """The jets at another energy scale, and the MET that balances them."""
    jets = ak.with_field(events.Jet, events.Jet.pt * scale, "pt")
    jets["mass"] = events.Jet.mass * scale
    return jets, mh.shift_met(events.MET, events.Jet, jets, leptons=[events.Electron, events.Muon])


class TTbar(ProcessorABC):
    def __init__(self, tagger: str, threshold: float) -> None:
        self.reco = mh.LeptonJetsReconstructor()  # made here, the model travels to every worker
        self.tagger, self.threshold = tagger, threshold

    def process(self, events: ak.Array) -> dict[str, dict[str, hist.Hist]]:
        histograms = {
            name: hist.Hist.new.StrCat(list(JET_SCALES), name="variation")
            .StrCat(["network", "chi-square"], name="method")
            .Regular(*binning, name="value", label=label)
            .Weight()
            for name, (*binning, label) in SPECTRA.items()
        }
        weight = events.genWeight if "genWeight" in events.fields else None
        lepton = select_lepton(events)
        is_clean = ak.fill_none(events.Jet.delta_r(lepton) > 0.4, [], axis=0)

        for variation, scale in JET_SCALES.items():
            jets, met = scale_jets(events, scale)
            jets = jets[is_clean]
            jets = jets[(jets.pt > 30) & (abs(jets.eta) < 2.4)]
            btag = jets[self.tagger] > self.threshold
            # An event without a lepton costs the network nothing.
            selected = lepton.mask[(ak.num(jets) >= 4) & ak.any(btag, axis=1)]

            results = {
                "network": self.reco(selected, jets, met, btag=btag, top_mass=172.5),
                "chi-square": mh.solve_chi_square(selected, jets, met, btag=btag),
            }
            for method, ttbar in results.items():
                for name, value in {"m_tt": ttbar.m_tt, "top_pt": ttbar.hadronic_top.pt}.items():
                    labels = {"variation": variation, "method": method}
                    mh.fill(histograms[name], **labels, value=value, weight=weight)
        return {events.metadata["dataset"]: histograms}

    def postprocess(self, accumulator: dict) -> dict:
        return accumulator


def plot(histograms: dict[str, hist.Hist], path: Path) -> None:
    figure, grid = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
    for ax, histogram in zip(grid, histograms.values(), strict=True):
        network = histogram[:, "network", :]
        low, high = network.values().min(axis=0), network.values().max(axis=0)
        edges = network.axes["value"].edges
        ax.stairs(high, edges, baseline=low, fill=True, alpha=0.3, label="Jet energy scale ±3%")
        network["nominal", :].plot(ax=ax, flow="none", color="C0", label="Network")
        histogram["nominal", "chi-square", :].plot(
            ax=ax, flow="none", color="C1", label="Chi-square"
        )
        ax.set(ylabel="Events")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.suptitle("One lepton, 4+ jets, 1+ b-tags")
    figure.savefig(path, dpi=120)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("files", nargs=-1)
@click.option("--tagger", default="btag", help="A field of Jet, such as btagDeepFlavB.")
@click.option("--threshold", default=0.5)
@click.option("--workers", default=1)
@click.option("-o", "--output", type=click.Path(path_type=Path), default="ttbar.png")
def main(files: tuple[str, ...], tagger: str, threshold: float, workers: int, output: Path) -> None:
    fileset = {"ttbar": {"files": dict.fromkeys(files or [str(mh.sample_path())], "Events")}}
    run = Runner(FuturesExecutor(workers=workers), schema=mh.NeutrinoSchema)
    histograms = run(fileset, TTbar(tagger, threshold))["ttbar"]
    plot(histograms, output)
    for variation in JET_SCALES:
        masses = histograms["m_tt"][variation, "network", :]
        total = masses.sum(flow=True).value
        mean = np.average(masses.axes[0].centers, weights=masses.values())
        click.echo(f"{variation}: {total:.0f} weighted events, mean m_tt {mean:.1f} GeV")
    click.echo(f"Plot: {output}")


if __name__ == "__main__":
    main()
