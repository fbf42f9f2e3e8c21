"""The processor's histograms, filled from flat columns."""

from collections.abc import Mapping
from typing import Any

import hist
import numpy as np

from monster_hep.columnar.columns import Array
from monster_hep.kinematics import delta_phi, energy, to_cartesian

Vectors = tuple[Array, Array, Array, Array]

_COMPONENTS = ("energy", "px", "py", "pz")
METHODS = ("network", "baseline", "truth")

# Bins, lower edge, upper edge and label.
SPECTRA = {
    "pt": (60, 0, 300, r"$p_T^\nu$ [GeV]"),
    "eta": (50, -5, 5, r"$\eta^\nu$"),
    "phi": (32, -np.pi, np.pi, r"$\phi^\nu$"),
    "energy": (60, 0, 600, r"$E^\nu$ [GeV]"),
    "pz": (60, -600, 600, r"$p_z^\nu$ [GeV]"),
    "w_mass": (80, 0, 200, r"$m(\ell\nu)$ [GeV]"),
}
RESIDUALS = {
    "pt": (60, -150, 150, r"$\Delta p_T^\nu$ [GeV]"),
    "eta": (60, -3, 3, r"$\Delta\eta^\nu$"),
    "phi": (64, -np.pi, np.pi, r"$\Delta\phi^\nu$"),
    "energy": (60, -300, 300, r"$\Delta E^\nu$ [GeV]"),
    "pz": (60, -300, 300, r"$\Delta p_z^\nu$ [GeV]"),
    "p": (80, 0, 400, r"$|\Delta\vec{p}^{\,\nu}|$ [GeV]"),
}


def fill_histograms(
    lepton: Vectors, neutrinos: Mapping[str, Vectors], weight: Array | None
) -> dict[str, hist.Hist[Any]]:
    """The spectra of each method, and its residuals in the events that have truth.

    Args:
        lepton: pt, eta, phi and mass of the reconstructed events.
        neutrinos: The same by method. ``"truth"`` may be absent, or NaN in some events.
        weight: One per event, or None.
    """
    histograms = {name: _book(name, METHODS, axis) for name, axis in SPECTRA.items()}
    for name, axis in RESIDUALS.items():
        histograms[f"delta_{name}"] = _book(f"delta_{name}", METHODS[:2], axis)
    lepton_components = (energy(lepton[0], lepton[1], lepton[3]), *to_cartesian(*lepton[:3]))
    quantities = {method: _quantities(lepton_components, nu) for method, nu in neutrinos.items()}
    truth = quantities.pop("truth", None)
    for method, values in quantities.items():
        _fill(histograms, method, values, weight)
    if truth is not None:
        known = np.isfinite(truth["pt"])
        rows = slice(None) if known.all() else np.flatnonzero(known)
        weight = None if weight is None else weight[rows]
        truth = {name: column[rows] for name, column in truth.items()}
        _fill(histograms, "truth", truth, weight)
        for method, values in quantities.items():
            found = {name: column[rows] for name, column in values.items()}
            _fill(histograms, method, _residuals(found, truth), weight)
    return histograms


def _book(
    name: str, methods: tuple[str, ...], axis: tuple[int, float, float, str]
) -> hist.Hist[Any]:
    bins, low, high, label = axis
    return hist.Hist(
        # Fixed categories keep the result independent of the order in which chunks merge.
        hist.axis.StrCategory(methods, name="method", overflow=False),
        hist.axis.Regular(bins, low, high, name=name, label=label),
        storage=hist.storage.Weight(),
    )


def _fill(
    histograms: Mapping[str, hist.Hist[Any]],
    method: str,
    values: Mapping[str, Array],
    weight: Array | None,
) -> None:
    for name in histograms.keys() & values.keys():
        histograms[name].fill(method, values[name], weight=weight)


def _quantities(lepton_components: Vectors, neutrino: Vectors) -> dict[str, Array]:
    """Everything from one set of Cartesian components, which cost as much as the filling does."""
    pt, eta, phi, _ = neutrino
    own = dict(zip(_COMPONENTS, (pt * np.cosh(eta), *to_cartesian(pt, eta, phi)), strict=True))
    e, px, py, pz = (a + b for a, b in zip(lepton_components, own.values(), strict=True))
    w_mass = np.sqrt(np.maximum(e**2 - px**2 - py**2 - pz**2, 0))
    return own | {"pt": pt, "eta": eta, "phi": phi, "w_mass": w_mass}


def _residuals(found: Mapping[str, Array], truth: Mapping[str, Array]) -> dict[str, Array]:
    delta = {name: found[name] - truth[name] for name in ("pt", "eta", *_COMPONENTS)}
    delta["phi"] = delta_phi(found["phi"], truth["phi"])
    delta["p"] = np.sqrt(delta["px"] ** 2 + delta["py"] ** 2 + delta["pz"] ** 2)
    return {f"delta_{name}": values for name, values in delta.items()}
