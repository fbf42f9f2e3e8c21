"""Test whether two simulated samples agree: python compare.py 'new/*.root' 'reference/*.root'."""

import awkward as ak
import click
import numpy as np
import uproot
from scipy import stats


def distributions(files: str) -> dict[str, np.ndarray]:
    """At most one value an event for each quantity, so that the entries are independent."""
    events = uproot.concatenate({files: "Events"})
    lepton_pt, lepton_eta = (
        ak.concatenate([events[f"Electron_{field}"], events[f"Muon_{field}"]], axis=1)[:, 0]
        for field in ("pt", "eta")
    )
    central = (events.Jet_pt > 25) & (abs(events.Jet_eta) < 2.5)
    for name in (name for name in events.fields if name.startswith("Jet_")):
        events[name] = events[name][central]
    events["nJet"] = ak.sum(central, axis=1)
    leading = events[events.nJet > 0]
    quantities = {
        "lepton pT": lepton_pt,
        "lepton eta": lepton_eta,
        "leading jet pT": leading.Jet_pt[:, 0],
        "leading jet eta": leading.Jet_eta[:, 0],
        "leading jet mass": leading.Jet_mass[:, 0],
        "MET": events.MET_pt,
        "MET x - neutrino px": events.MET_pt * np.cos(events.MET_phi)
        - events.GenNu_pt * np.cos(events.GenNu_phi),
        "neutrino pT": events.GenNu_pt,
        "neutrino eta": events.GenNu_eta,
        "leptonic top pT": events.GenTopLep_pt,
        "hadronic top mass": events.GenTopHad_mass,
        "muons": events.nMuon,
        "jets": np.minimum(events.nJet, 8),
        "b-tags": np.minimum(ak.sum(events.Jet_btag, axis=1), 3),
        "leading jet origin": leading.Jet_origin[:, 0],
    }
    return {name: ak.to_numpy(values) for name, values in quantities.items()}


def p_value(first: np.ndarray, second: np.ndarray) -> float:
    """Kolmogorov-Smirnov for measured quantities, chi-square for counted ones."""
    if first.dtype.kind == "f":
        return stats.ks_2samp(first, second).pvalue
    table = [[np.sum(side == n) for n in np.union1d(first, second)] for side in (first, second)]
    return stats.chi2_contingency(table).pvalue


@click.command(help=__doc__)
@click.argument("new")
@click.argument("reference")
def main(new: str, reference: str) -> None:
    first, second = distributions(new), distributions(reference)
    click.echo(f"{len(first['MET'])} events against {len(second['MET'])}")
    for name in first:
        click.echo(f"{name:20} p = {p_value(first[name], second[name]):.3f}")


if __name__ == "__main__":
    main()
