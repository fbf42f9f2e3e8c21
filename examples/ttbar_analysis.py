"""A lepton+jets analysis: selection, jet energy scale variations and the leptonic top's mass.

The network is told no top mass, so the peak follows the true one and backgrounds grow none.
"""

from pathlib import Path

import awkward as ak
import click
import hist
import matplotlib.pyplot as plt
import numpy as np
from coffea.processor import FuturesExecutor, ProcessorABC, Runner

import monster_hep as mh

JET_SCALES = {"nominal": 1.0, "JES up": 1.03, "JES down": 0.97}


def select_lepton(events: ak.Array) -> ak.Array:
    """The one lepton, or None. Add your identification, isolation and trigger cuts here."""
    fields = ["pt", "eta", "phi", "mass", "charge", "pdgId"]  # so that no other branch is read
    leptons = ak.concatenate([events.Electron[fields], events.Muon[fields]], axis=1)
    leptons = ak.with_name(leptons, "PtEtaPhiMCandidate")
    leptons = leptons[(leptons.pt > 25) & (abs(leptons.eta) < 2.4)]
    return ak.mask(ak.firsts(leptons), ak.num(leptons) == 1)


def scale_jets(jets: ak.Array, met: ak.Array, scale: float) -> tuple[ak.Array, ak.Array]:
    """The jets at another energy scale, and the MET that balances them."""
    met = ak.zip(
        {
            "px": met.pt * np.cos(met.phi) - (scale - 1) * ak.sum(jets.px, axis=1),
            "py": met.pt * np.sin(met.phi) - (scale - 1) * ak.sum(jets.py, axis=1),
        }
    )
    jets = ak.with_field(jets, jets.pt * scale, "pt")
    return ak.with_field(jets, jets.mass * scale, "mass"), met


class TopMass(ProcessorABC):
    def __init__(self, tagger: str, threshold: float) -> None:
        # Made here, the model travels to every worker. The W's mass narrows the top's peak.
        self.reco = mh.NeutrinoReconstructor(estimator="on_shell")
        self.tagger, self.threshold = tagger, threshold

    def process(self, events: ak.Array) -> dict[str, hist.Hist]:
        histogram = (
            hist.Hist.new.StrCat(list(JET_SCALES), name="variation")
            .StrCat(["network", "baseline"], name="method")
            .Regular(25, 100, 350, name="mass", label=r"$m(\ell\nu b)$ [GeV]")
            .Weight()
        )
        weight = events.genWeight if "genWeight" in events.fields else None
        lepton = select_lepton(events)
        clean_jets = events.Jet[ak.fill_none(events.Jet.delta_r(lepton) > 0.4, [], axis=0)]

        for variation, scale in JET_SCALES.items():
            jets, met = scale_jets(clean_jets, events.MET, scale)
            jets = jets[(jets.pt > 30) & (abs(jets.eta) < 2.4)]
            btag = jets[self.tagger] > self.threshold
            # An event without a lepton costs the network nothing.
            selected = lepton.mask[(ak.num(jets) >= 4) & ak.any(btag, axis=1)]

            network = self.reco(selected, jets, met, btag=btag, event=events.event)
            b_jet = ak.firsts(jets[ak.singletons(network.b_index)])
            neutrinos = {"network": network, "baseline": mh.solve_w_mass(selected, met)}
            for method, neutrino in neutrinos.items():
                top = selected + neutrino + b_jet
                mh.fill(histogram, variation=variation, method=method, mass=top.mass, weight=weight)
        return {events.metadata["dataset"]: histogram}

    def postprocess(self, accumulator: dict[str, hist.Hist]) -> dict[str, hist.Hist]:
        return accumulator


def plot(histogram: hist.Hist, path: Path) -> None:
    figure, ax = plt.subplots(layout="constrained")
    network = histogram[:, "network", :]
    low, high = network.values().min(axis=0), network.values().max(axis=0)
    edges = network.axes["mass"].edges
    ax.stairs(high, edges, baseline=low, fill=True, alpha=0.3, label="Jet energy scale ±3%")
    network["nominal", :].plot(ax=ax, flow="none", color="C0", label="Network")
    histogram["nominal", "baseline", :].plot(
        ax=ax, flow="none", color="C1", label="W-mass constraint, same b jet"
    )
    ax.set(ylabel="Events / 10 GeV", title="Leptonic top: one lepton, 4+ jets, 1+ b-tags")
    ax.legend(frameon=False)
    figure.savefig(path, dpi=120)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("files", nargs=-1)
@click.option("--tagger", default="btag", help="A field of Jet, such as btagDeepFlavB.")
@click.option("--threshold", default=0.5)
@click.option("--workers", default=1)
@click.option("-o", "--output", type=click.Path(path_type=Path), default="top_mass.png")
def main(files: tuple[str, ...], tagger: str, threshold: float, workers: int, output: Path) -> None:
    fileset = {"ttbar": {"files": dict.fromkeys(files or [str(mh.sample_path())], "Events")}}
    run = Runner(FuturesExecutor(workers=workers), schema=mh.NeutrinoSchema)
    histogram = run(fileset, TopMass(tagger, threshold))["ttbar"]
    plot(histogram, output)
    for variation in JET_SCALES:
        masses = histogram[variation, "network", :]
        mean = np.average(masses.axes[0].centers, weights=masses.values())
        click.echo(
            f"{variation}: {masses.sum(flow=True).value:.0f} weighted events, mean {mean:.1f} GeV"
        )
    click.echo(f"Plot: {output}")


if __name__ == "__main__":
    main()
