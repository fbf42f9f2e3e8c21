"""What an evaluation compares: the simulated events, and each method's flat answers for them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np

from monster_hep import kinematics
from monster_hep.evaluation.bootstrap import Array

BASELINE = "W-mass baseline"
TRUTH = "True neutrino"
INTERVAL_COMPONENTS = ("px", "py", "pz")
ETA_GRID = np.linspace(-5, 5, 201)


@dataclass(frozen=True)
class Sample:
    """Events with a true neutrino. A vector's last axis is pt, eta, phi, mass, in GeV.

    Attributes:
        truth: The true neutrino, shape (events, 4).
        lepton: The lepton, shape (events, 4).
        met: The size of the missing transverse momentum.
        jets: Cleaned jets in falling pT, padded with zeros, shape (events, slots, 4).
        btag: Whether each slot holds a tagged jet.
        leptonic_b: The slot of the leptonic top's b jet, or -1 where unknown.
        weight: Event weights.
    """

    truth: Array
    lepton: Array
    met: Array
    jets: Array
    btag: Array
    leptonic_b: Array
    weight: Array

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def jet_count(self) -> Array:
        """The number of jets in each event."""
        return np.asarray(np.count_nonzero(self.jets[..., 0], axis=1))

    def jet(self, slot: Array) -> Array:
        """One jet of each event, NaN where ``slot`` is -1."""
        return np.where(slot[:, None] < 0, np.nan, self.jets[np.arange(len(self)), slot])


@dataclass(frozen=True)
class Prediction:
    """One method's answers, a row per event of a ``Sample``. Only the neutrino is required.

    Attributes:
        neutrino: The point estimate, shape (events, 4).
        leptonic_b: The chosen jet's slot, or -1. Left out, a chi-square choice stands in.
        dp68: The radius said to hold the true momentum with 68% probability.
        log_density: The log posterior density at the truth, in px, py and eta.
        in_interval: Whether the 68% intervals of px, py and pz hold the truth, shape (events, 3).
        eta_density: The marginal density on ``ETA_GRID``, for the first few events only.
    """

    neutrino: Array
    leptonic_b: Array | None = None
    dp68: Array | None = None
    log_density: Array | None = None
    in_interval: Array | None = None
    eta_density: Array | None = None


Rows = TypeVar("Rows", Sample, Prediction)


def concatenate(parts: Sequence[Rows]) -> Rows:
    """Join chunks that hold the same fields."""
    joined: dict[str, Any] = {
        column.name: np.concatenate([getattr(part, column.name) for part in parts])
        for column in fields(parts[0])
        if getattr(parts[0], column.name) is not None
    }
    return replace(parts[0], **joined)


def massless(pt: Array, eta: Array, phi: Array) -> Array:
    """Neutrinos in the layout of ``Sample`` and ``Prediction``."""
    return np.stack([pt, eta, phi, np.zeros_like(pt)], axis=-1).astype(np.float64)


def components(vectors: Array) -> dict[str, Array]:
    """Every coordinate that is compared with the truth, by name."""
    pt, eta, phi, mass = vectors.T
    px, py, pz = kinematics.to_cartesian(pt, eta, phi)
    energy = kinematics.energy(pt, eta, mass)
    return {"px": px, "py": py, "pz": pz, "pt": pt, "eta": eta, "phi": phi, "energy": energy}


def mass_of(*vectors: Array) -> Array:
    """The invariant mass of the vectors' sum."""
    columns = [tuple(np.moveaxis(vector, -1, 0)) for vector in vectors]
    return np.asarray(kinematics.invariant_mass(*columns))


def momentum_error(sample: Sample, neutrino: Array) -> Array:
    """The length of the three-momentum residual, |dp|."""
    return np.asarray(kinematics.momentum_error(tuple(neutrino.T), tuple(sample.truth.T)))
