"""The histograms of the processor and of ``evaluate``, filled from flat columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import hist
import numpy as np

from monster_hep.arrays import Array, Positions
from monster_hep.events.flat import masses_of
from monster_hep.model.signature import Signature
from monster_hep.physics.kinematics import (
    Momentum,
    cos_theta_star,
    delta_phi,
    invariant_mass,
    mass_of,
    rapidity,
    summed,
)

Histogram = Any  # a hist.Hist, whose own annotations cannot follow indexing
Quantities = dict[str, Array]
Axis = tuple[int, float, float, str]
"""Bins, lower edge, upper edge and label."""

AXES: dict[str, Axis] = {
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
TOP_AXES: dict[str, Axis] = {
    "pt": (60, 0, 600, r"Top $p_T$ [GeV]"),
    "rapidity": (40, -3, 3, r"Top $y$"),
    "mass": (50, 100, 350, r"Top mass [GeV]"),
    "delta_pt": (60, -150, 150, r"Top $\Delta p_T$ [GeV]"),
    "delta_rapidity": (60, -1.5, 1.5, r"Top $\Delta y$"),
    "delta_p": (80, 0, 400, r"Top $|\Delta\vec{p}\,|$ [GeV]"),
}
PAIR_AXES: dict[str, Axis] = {
    "m_tt": (190, 250, 5000, r"$m_{t\bar{t}}$ [GeV]"),
    "m_tt_ratio": (80, 0, 2, r"$m_{t\bar{t}}$ over the true one"),
}


def quantities(
    signature: Signature, columns: Mapping[str, Array], lepton: Momentum, b: Momentum | None = None
) -> Quantities:
    """The coordinates of a result's vectors and, of a sole one, its mass with the lepton and b."""
    found: Quantities = {}
    for name, prefix in signature.vectors.items():
        parts = (vector := Momentum.of(columns, prefix)).components()
        if signature.outputs[name] == "massive_vector":
            parts |= {"rapidity": rapidity(vector), "mass": vector.mass}
        found |= {prefix + key: values for key, values in parts.items()}
    if masses := signature.named("mass"):  # the truth has only the vectors
        found |= (
            {k: columns[k] for k in masses}
            if masses[0] in columns
            else masses_of(signature, columns)
        )
    if len(signature.vectors) == 1:
        own = [parts[name] for name in ("energy", "px", "py", "pz")]
        found["w_mass"] = invariant_mass(summed([lepton.cartesian(), own]))
        if b is not None:
            found["top_mass"] = mass_of(lepton, vector, b)
            found["cos_theta_star"] = cos_theta_star(lepton, vector, b)
    return found


def residuals(signature: Signature, found: Quantities, truth: Quantities) -> Quantities:
    """Reconstructed minus true, as ``delta_pt`` and so on, and ``delta_p``, the length of it."""
    result = {f"{name}_ratio": found[name] / truth[name] for name in signature.named("mass")}
    for prefix in signature.vectors.values():
        names = (
            "px",
            "py",
            "pz",
            "pt",
            "eta",
            "energy",
            *["rapidity"] * (f"{prefix}rapidity" in found),
        )
        delta = {name: found[prefix + name] - truth[prefix + name] for name in names}
        delta["phi"] = delta_phi(found[f"{prefix}phi"], truth[f"{prefix}phi"])
        delta["p"] = np.sqrt(delta["px"] ** 2 + delta["py"] ** 2 + delta["pz"] ** 2)
        result |= {f"{prefix}delta_{name}": values for name, values in delta.items()}
    return result


def book(
    signature: Signature, methods: Sequence[str], truth: str, *, with_b: bool = True
) -> dict[str, Histogram]:
    """Empty spectra of each vector, with a ``method`` axis. Residuals have none for the truth."""
    axes: dict[str, Axis] = dict(PAIR_AXES) if signature.named("mass") else {}
    for vector, prefix in signature.vectors.items():
        left_out = ("w_mass", *WITH_B) if prefix else () if with_b else WITH_B
        own = {name: axis for name, axis in AXES.items() if name not in left_out}
        own = TOP_AXES if signature.outputs[vector] == "massive_vector" else own
        axes |= {prefix + name: axis for name, axis in own.items()}
    histograms = {}
    for name, (bins, low, high, label) in axes.items():
        labels = methods if "delta_" in name or name.endswith("ratio") else [*methods, truth]
        histograms[name] = hist.Hist(
            # Fixed categories keep a result independent of the order in which chunks merge.
            hist.axis.StrCategory(labels, name="method", overflow=False),
            hist.axis.Regular(bins, low, high, name=name, label=label),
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
