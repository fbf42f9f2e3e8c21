"""Spin observables of awkward arrays."""

from typing import Any

import awkward as ak
import numpy as np

from monster_hep.errors import InputError
from monster_hep.events import lazy
from monster_hep.events.arguments import common_length
from monster_hep.events.results import optional, records
from monster_hep.events.vectors import as_layout, choose_fields, per_event, polar
from monster_hep.model.signature import VECTOR
from monster_hep.physics.kinematics import Momentum, four
from monster_hep.physics.spin import spin_cosines

_LEPTON = (*VECTOR, "charge")


def spin_observables(ttbar: Any, leptons: Any) -> ak.Array:
    """The leptons' angles in their tops' frames, in the helicity basis.

    Each lepton is boosted to the ttbar frame, and then to its top's. The axis k is the top's
    direction in the ttbar frame; r lies in its plane with the beam, and n is normal to that plane.
    D = -3 <``cos_phi``>, and C_kk = -9 <``cos_k_plus`` ``cos_k_minus``>.

    Args:
        ttbar: Any records with a ``top`` and an ``antitop``: a reconstruction, the truth, or the
            lists of a posterior's draws.
        leptons: Two for each event, in any order and in the same units.

    Returns:
        ``cos_phi``, the cosine between the leptons, and ``cos_k_plus``, ``cos_k_minus`` and the
        same for r and n. None where ``ttbar`` is, or without two opposite charges.

    Examples:
        >>> import monster_hep as mh
        >>> events = mh.sample_events("dilepton")
        >>> leptons = ak.concatenate([events.Electron, events.Muon], axis=1)
        >>> spin = spin_observables(mh.truth_tops(events), leptons)
        >>> print(abs(ak.mean(spin.cos_phi)) < 0.05)
        True
    """
    if not {"top", "antitop"} <= set(getattr(ttbar, "fields", ())):
        raise InputError("ttbar needs the fields top and antitop, as a dilepton result has")
    arguments = {"top": ttbar["top"], "antitop": ttbar["antitop"], "leptons": leptons}
    return lazy.call(_eager, arguments, {"top": VECTOR, "antitop": VECTOR, "leptons": _LEPTON})


@np.errstate(all="ignore")
def _eager(top: ak.Array, antitop: ak.Array, leptons: Any) -> ak.Array:
    layout = as_layout(leptons, "leptons", _LEPTON)
    rows = slice(0, common_length({"ttbar": top.layout, "leptons": layout}))
    columns, present = per_event(layout, rows, _LEPTON, "leptons", count=2)
    one, other = np.array(columns, np.float64).reshape(2, len(_LEPTON), -1)
    by_charge = np.where(one[-1] > 0, [one[:-1], other[:-1]], [other[:-1], one[:-1]])
    opposite = (one[-1] * other[-1] < 0) & (True if present is None else present)
    row = ak.Array(optional(ak.contents.NumpyArray(np.arange(len(opposite))), opposite))
    fields = [choose_fields(tuple(x.fields), VECTOR, "ttbar") for x in (top, antitop)]

    def on_numbers(layouts: list[Any], **_: Any) -> Any:
        if not all(each.is_numpy for each in layouts):
            return None
        at, *values = (each.data for each in layouts)
        parts = iter(values)
        stored = [{name: next(parts).astype(np.float64) for name in each} for each in fields]
        vectors = [
            *(Momentum.of(polar(each)) for each in stored),
            *(Momentum(*x[:, at]) for x in by_charge),
        ]
        return records(spin_cosines(*map(four, vectors)))

    parts = [
        x[field] for x, each in zip((top, antitop), fields, strict=True) for field in each.values()
    ]
    return ak.Array(ak.transform(on_numbers, row, *parts))
