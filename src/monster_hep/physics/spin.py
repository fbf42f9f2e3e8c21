"""The angles that measure the tops' spins, in the helicity basis."""

import numpy as np

from monster_hep.arrays import Array
from monster_hep.physics.kinematics import invariant_mass


def _in_frame(vector: Array, frame: Array) -> Array:
    """Boost four-vectors (E, px, py, pz) to where ``frame`` is at rest."""
    mass = invariant_mass(frame)
    energy = (frame[0] * vector[0] - (frame[1:] * vector[1:]).sum(0)) / mass
    momentum = vector[1:] - frame[1:] * (vector[0] + energy) / (frame[0] + mass)
    return np.concatenate((energy[None], momentum))


def _direction(vector: Array) -> Array:
    return np.asarray(vector[1:] / np.sqrt((vector[1:] ** 2).sum(0)))


@np.errstate(all="ignore")
def spin_cosines(top: Array, antitop: Array, plus: Array, minus: Array) -> dict[str, Array]:
    """Return ``cos_phi``, and ``cos_k_plus`` and so on for the axes k, r and n.

    Each lepton is boosted to the ttbar frame, and from there to its top's.
    """
    pair = top + antitop
    top, antitop, plus, minus = (_in_frame(x, pair) for x in (top, antitop, plus, minus))
    plus, minus, k = map(_direction, (_in_frame(plus, top), _in_frame(minus, antitop), top))
    beam = np.zeros_like(k)
    beam[2] = 1
    scale = np.where(k[2] < 0, -1, 1) / np.hypot(k[0], k[1])
    axes = {"k": k, "r": scale * (beam - k[2] * k), "n": scale * np.cross(beam, k, axis=0)}
    cosines = {"cos_phi": (plus * minus).sum(0)}
    for name, axis in axes.items():
        cosines[f"cos_{name}_plus"] = (plus * axis).sum(0)
        cosines[f"cos_{name}_minus"] = -(minus * axis).sum(0)
    return cosines
