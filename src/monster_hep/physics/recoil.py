"""How MET follows when the jets' energies change."""

from collections.abc import Mapping, Sequence

import numpy as np

from monster_hep.arrays import Array, Column
from monster_hep.physics.kinematics import delta_phi

SOFTEST_JET = 15.0
"""Softer ones belong to the unclustered energy, which has a variation of its own."""
_JET_RADIUS, _MOSTLY_LEPTON = 0.4, 0.5

Objects = tuple[Mapping[str, Array], Column]
"""The pt, eta and phi of a collection, and a column that has the lengths of its lists."""


def _is_lepton(jets: Objects, leptons: Sequence[Objects]) -> Array:
    """NanoAOD clusters every lepton as a jet too. One with a soft lepton inside is still a jet."""
    (jet, like), found = jets, np.zeros(len(jets[1].values), bool)
    for lepton, lists in leptons:
        counts, starts = np.diff(lists.lists)[like.rows], lists.lists[like.rows]
        for rank in range(counts.max(initial=0)):
            own = np.flatnonzero(counts > rank)
            pt, eta, phi = (lepton[name][starts[own] + rank] for name in ("pt", "eta", "phi"))
            distance2 = (jet["eta"][own] - eta) ** 2 + delta_phi(jet["phi"][own], phi) ** 2
            found[own] |= (distance2 < _JET_RADIUS**2) & (pt > _MOSTLY_LEPTON * jet["pt"][own])
    return found


@np.errstate(all="ignore")
def followed(
    met: Mapping[str, Array], jets: Objects, varied: Mapping[str, Array], leptons: Sequence[Objects]
) -> dict[str, Array]:
    """Return MET's px, py, pt and phi once it balances the ``varied`` jets. All are in GeV."""
    jet, like = jets
    counts = (jet["pt"] > SOFTEST_JET) & ~_is_lepton(jets, leptons)

    def component(side: np.ufunc) -> Array:
        change = varied["pt"] * side(varied["phi"]) - jet["pt"] * side(jet["phi"])
        total = np.bincount(like.rows[counts], change[counts], len(like))
        return np.asarray(met["pt"] * side(met["phi"].astype(float)) - total)

    px, py = component(np.cos), component(np.sin)
    return {"px": px, "py": py, "pt": np.hypot(px, py), "phi": np.arctan2(py, px)}
