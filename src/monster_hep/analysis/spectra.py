"""The histograms of the processor and of ``evaluate``, filled from flat columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import hist
import numpy as np

from monster_hep.arrays import Array, Positions
from monster_hep.model.signature import Signature
from monster_hep.physics.kinematics import Momentum, cos_theta_star, delta_phi, mass_of

Histogram = Any  # a hist.Hist, whose own annotations cannot follow indexing
Quantities = dict[str, Array]

# Bins, lower edge, upper edge and label.
AXES = {
    "pt": (60, 0, 300, r"$p_T^\nu$ [GeV]"),
    "eta": (50, -5, 5, r"$\eta^\nu$"),
    "phi": (32, -np.pi, np.pi, r"$\phi^\nu$"),
    "energy": (60, 0, 600, r"$E^\nu$ [GeV]"),
    "pz": (60, -600, 600, r"$p_z^\nu$ [GeV]"),
    "w_mass": (80, 0, 200, r"$m(\ell\nu)$ [GeV]"),
    "top_mass": (40, 100, 300, r"$m(\ell\nu b)$ [GeV]"),
    "cos_theta_star": (10, -1, 1, r"$\cos\theta^*$"),
    "delta_pt": (60, -150, 150, r"$\Delta p_T^\nu$ [GeV]"),
    "delta_eta": (60, -3, 3, r"$\Delta\eta^\nu$"),
    "delta_phi": (64, -np.pi, np.pi, r"$\Delta\phi^\nu$"),
    "delta_energy": (60, -300, 300, r"$\Delta E^\nu$ [GeV]"),
    "delta_pz": (60, -300, 300, r"$\Delta p_z^\nu$ [GeV]"),
    "delta_p": (80, 0, 400, r"$|\Delta\vec{p}^{\,\nu}|$ [GeV]"),
}
WITH_B = ("top_mass", "cos_theta_star")


def quantities(
    signature: Signature, columns: Mapping[str, Array], lepton: Momentum, b: Momentum | None = None
) -> Quantities:
    """The coordinates of a result's vectors and, of a sole one, its mass with the lepton and b."""
    found: Quantities = {}
    for prefix in signature.vectors.values():
        vector = Momentum.of(columns, prefix)
        found |= {prefix + name: values for name, values in vector.components().items()}
    if len(signature.vectors) == 1:
        found["w_mass"] = mass_of(lepton, vector)
        if b is not None:
            found["top_mass"] = mass_of(lepton, vector, b)
            found["cos_theta_star"] = cos_theta_star(lepton, vector, b)
    return found


def residuals(signature: Signature, found: Quantities, truth: Quantities) -> Quantities:
    """Reconstructed minus true, as ``delta_pt`` and so on, and ``delta_p``, the length of it."""
    result: Quantities = {}
    for prefix in signature.vectors.values():
        names = ("px", "py", "pz", "pt", "eta", "energy")
        delta = {name: found[prefix + name] - truth[prefix + name] for name in names}
        delta["phi"] = delta_phi(found[f"{prefix}phi"], truth[f"{prefix}phi"])
        delta["p"] = np.sqrt(delta["px"] ** 2 + delta["py"] ** 2 + delta["pz"] ** 2)
        result |= {f"{prefix}delta_{name}": values for name, values in delta.items()}
    return result


def book(signature: Signature, methods: Sequence[str], truth: str) -> dict[str, Histogram]:
    """Empty spectra of each vector, with a ``method`` axis. Residuals have none for the truth."""
    histograms = {}
    for prefix in signature.vectors.values():
        for name, (bins, low, high, label) in AXES.items():
            if not (prefix and name in ("w_mass", *WITH_B)):
                labels = methods if name.startswith("delta") else [*methods, truth]
                histograms[prefix + name] = hist.Hist(
                    # Fixed categories keep a result independent of the order in which chunks merge.
                    hist.axis.StrCategory(labels, name="method", overflow=False),
                    hist.axis.Regular(bins, low, high, name=prefix + name, label=label),
                    storage=hist.storage.Weight(),
                )
    return histograms


def fill_spectra(
    histograms: Mapping[str, Histogram],
    method: str,
    values: Quantities,
    weight: Array | None,
    rows: Positions = slice(None),
) -> None:
    """Fill each histogram that has values. NaN goes to the overflow."""
    weight = None if weight is None else weight[rows]
    for name in histograms.keys() & values.keys():
        histograms[name].fill(method, values[name][rows], weight=weight)
