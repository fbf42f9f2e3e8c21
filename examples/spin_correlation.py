"""How precisely each reconstruction measures D = -3 <cos phi> in dilepton ttbar.

Pythia's tops have no spin correlation, so several values of D are injected, by weighting events
with 1 - D cos phi of the truth. A method's slope says how much of D survives in its own -3 <cos
phi>; its error on D is the statistical error of that, over the slope. At threshold, D is injected
below a true m_tt of 400 GeV, and each method selects by its own m_tt.
"""

import warnings

import awkward as ak
import click
import numpy as np
from coffea.nanoevents import NanoEventsFactory

import monster_hep as mh

INJECTED = np.array([-0.6, -0.4, -0.2, 0.0, 0.2])
THRESHOLD = 400.0


def reconstructions(objects: mh.Objects) -> dict[str, ak.Array]:
    posterior = mh.DileptonReconstructor().posterior(**objects.arguments())
    given, top_mass = (objects.lepton, objects.jets, objects.met), objects.top_mass
    return {
        "Point": mh.DileptonReconstructor()(**objects.arguments()),
        "One draw": posterior.sample(1)[:, 0],
        "Mean of 100 draws": posterior.sample(100),
        "Neutrino weighting": mh.solve_neutrino_weighting(
            *given, btag=objects.btag, top_mass=top_mass
        ),
        "Analytic": mh.solve_analytic(*given, btag=objects.btag, top_mass=top_mass),
    }


def numbers(values: ak.Array) -> np.ndarray:
    """One for each event, the mean of any draws; NaN where there is none."""
    return ak.to_numpy(ak.fill_none(ak.mean(values, axis=1) if values.ndim > 1 else values, np.nan))


def sensitivity(found: np.ndarray, true: np.ndarray, used: np.ndarray) -> tuple[float, float]:
    """The slope of the reconstructed D on the injected one, and the error on D that follows."""
    found, true = found[used], true[used]
    measured = [-3 * np.average(found, weights=1 - d * true) for d in INJECTED]
    slope = np.polyfit(INJECTED, measured, 1)[0]
    return slope, 3 * found.std() / np.sqrt(len(found)) / slope


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("file", default=str(mh.sample_path("dilepton")))
@click.option("--btag", default="btag", help="Such as btagDeepFlavB:0.3.")
@click.option("--top-mass", default=173.0)
def main(file: str, btag: str, top_mass: float) -> None:
    with warnings.catch_warnings(action="ignore"):  # the samples have no cross-references
        events = NanoEventsFactory.from_root({file: "Events"}).events()
    selection = {"btag": btag, "min_jets": 2, "min_btags": 1, "top_mass": top_mass}
    objects = mh.select_objects(events, model="dilepton", truth="auto", **selection)
    true = numbers(mh.spin_observables(objects.truth, objects.lepton).cos_phi)
    at_threshold = true * (numbers(objects.truth.m_tt) < THRESHOLD)
    click.echo(f"{np.isfinite(true).sum():,} events\n")
    click.echo(f"| | Slope | Error on D | Slope, m_tt < {THRESHOLD:g} GeV | Error on D there |")
    click.echo("|---|--:|--:|--:|--:|")
    for name, ttbar in {**reconstructions(objects), "Truth": objects.truth}.items():
        found = numbers(mh.spin_observables(ttbar, objects.lepton).cos_phi)
        used = np.isfinite(found + true)
        low = used & (numbers(ttbar.m_tt < THRESHOLD) > 0.5)
        figures = (sensitivity(found, true, used), sensitivity(found, at_threshold, low))
        click.echo(f"| {name} | " + " | ".join(f"{a:.2f} | {b:.4f}" for a, b in figures) + " |")


if __name__ == "__main__":
    main()
