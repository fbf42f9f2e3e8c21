"""The classical reconstructions of ttbar with one lepton: the chi-square and the pseudo-top.

Events have a lepton and MET, each (N,), and jets by falling pT, (J, N), with zeros last. An event
without a solution gets NaN.
"""

from itertools import combinations
from typing import Annotated

import numpy as np
from pydantic import Field, FiniteFloat

from monster_hep.arrays import Array, Mask
from monster_hep.options import checked
from monster_hep.physics import wmass
from monster_hep.physics.kinematics import (
    W_MASS,
    Momentum,
    delta_phi,
    four,
    invariant_mass,
    rows_of,
)

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Peak = tuple[FiniteFloat, Positive]
_ROLES = ("b_lep", "b_had", "q1", "q2")


@checked
class ChiSquare:
    """The four terms, each as (centre, width) in GeV.

    The defaults are the median and half width of the right jets in our simulated ttbar.

    Attributes:
        hadronic_w: Of m(jj).
        hadronic_top_less_w: Of m(jjb) - m(jj).
        leptonic_top: Of m(l nu b).
        pt_balance: Of the hadronic top's pT less the leptonic top's.
        m_tt_resolution: The half width of m_tt over the true one, which gives ``m_tt_error``.
    """

    hadronic_w: Peak = (80.2, 10.6)
    hadronic_top_less_w: Peak = (88.0, 14.5)
    leptonic_top: Peak = (168.6, 23.7)
    pt_balance: Peak = (4.3, 38.4)
    m_tt_resolution: Positive = 0.146

    def solve(self, lepton: Momentum, met: Momentum, jets: Momentum, tag: Mask) -> dict[str, Array]:
        """The least sum over jets and both roots. Tagged jets fill the b places, up to two."""
        (count, events), p4 = tag.shape, four(jets)
        pairs = combinations(range(count), 2)
        b, q1, q2 = np.array([(b, *q) for q in pairs for b in range(count) if b not in q]).T
        w = p4[:, q1] + p4[:, q2]
        hadronic, neutrinos = w + p4[:, b], both_roots(lepton, met)
        leptonic = (four(lepton)[:, None] + neutrinos)[:, :, None] + p4[:, None]
        w_mass, real = invariant_mass(w), jets.pt > 0
        cost = _pull(w_mass, self.hadronic_w)
        cost += _pull(invariant_mass(hadronic) - w_mass, self.hadronic_top_less_w)
        cost[~(real[b] & real[q2])] = np.inf
        own = np.where(real, _pull(invariant_mass(leptonic), self.leptonic_top), np.inf)
        chi2 = _pull(
            np.hypot(*hadronic[1:3]) - np.hypot(*leptonic[1:3, :, :, None]), self.pt_balance
        )
        chi2 += cost
        chi2 += own[:, :, None]
        chi2, root = chi2.min(0), chi2[1] < chi2[0]
        slot, tags = np.arange(count)[:, None], tag.astype(np.int8)
        shared = ((slot == b) | (slot == q1) | (slot == q2))[..., None]
        chi2[shared | (tags[:, None] + tags[b] < tags.sum(0).clip(max=2))] = np.inf
        first, rest = np.divmod(chi2.reshape(-1, events).argmin(0), len(b))
        each = np.arange(events)
        least, root = chi2[first, rest, each], root[first, rest, each].astype(int)
        rows = _event(lepton, neutrinos[:, root, each], p4, (first, b[rest], q1[rest], q2[rest]))
        prob = 1 / np.exp(0.5 * (least - chi2).clip(min=-100)).sum((0, 1))
        return rows | {
            "m_tt_error": self.m_tt_resolution * rows["m_tt"],
            "prob": prob,
            "chi2": least,
        }


def pseudo_top(lepton: Momentum, met: Momentum, jets: Momentum, tag: Mask) -> dict[str, Array]:
    """ATLAS's: of the two hardest tagged jets, the one nearer the lepton is the leptonic b.

    The pair of other jets that is nearest the W's mass joins the other b.
    """
    each, p4 = np.arange(tag.shape[1]), four(jets)
    bs = np.argsort(~tag, axis=0, kind="stable")[:2]
    b = jets.take((bs, each))
    nearer = np.hypot(b.eta - lepton.eta, delta_phi(b.phi, lepton.phi)).argmin(0)
    free = jets.pt > 0
    free[bs, each] = False
    q1, q2 = np.triu_indices(len(tag), 1)
    miss = np.where(
        free[q1] & free[q2], abs(invariant_mass(p4[:, q1] + p4[:, q2]) - W_MASS), np.inf
    )
    pair = miss.argmin(0)
    slots = bs[nearer, each], bs[1 - nearer, each], q1[pair], q2[pair]
    rows = _event(lepton, both_roots(lepton, met)[:, 0], p4, slots)
    rows["m_tt"][(tag.sum(0) < 2) | np.isinf(miss[pair, each])] = np.nan
    return rows


def both_roots(lepton: Momentum, met: Momentum) -> Array:
    """The neutrino with the smaller |pz|, then the other, (4, 2, N); or the real part, twice."""
    found = wmass.solve(
        lepton.astype(float), met.pt.astype(float), met.phi, W_MASS, "smaller", "real"
    )
    eta = np.stack((found["eta"], np.arcsinh(found["pz_other"] / found["pt"])))
    pt, phi = (np.broadcast_to(found[name], eta.shape) for name in ("pt", "phi"))
    return four(Momentum(pt, eta, phi, 0 * pt)).astype(met.pt.dtype)


def _event(
    lepton: Momentum, neutrino: Array, jets: Array, slots: tuple[Array, ...]
) -> dict[str, Array]:
    b_lep, *others = (jets[:, slot, np.arange(len(slot))].astype(float) for slot in slots)
    leptonic, hadronic = four(lepton) + neutrino + b_lep, np.sum(others, axis=0)
    rows = rows_of(neutrino=neutrino, leptonic_top=leptonic, hadronic_top=hadronic)
    indices = {f"{role}_index": slot for role, slot in zip(_ROLES, slots, strict=True)}
    return rows | indices | {"m_tt": invariant_mass(leptonic + hadronic)}


def _pull(values: Array, peak: tuple[float, float]) -> Array:
    pull = values - peak[0]
    pull *= 1 / peak[1]
    pull *= pull
    return pull
