"""The selected objects of a run of events, whichever file or selection they came from."""

from dataclasses import dataclass, field
from typing import Any

import awkward as ak


@dataclass(frozen=True)
class Objects:
    """What the reconstruction, training and evaluation take: one row per event, in GeV.

    Attributes:
        lepton: The lepton, or None where the event is not selected.
        jets: The jets, cleaned or not.
        met: The missing transverse momentum.
        btag: A boolean per jet.
        event: Event numbers, which key random draws and choose the fold.
        met_resolution: GeV per MET component; a number or one per event.
        extras: Further per-jet or per-event inputs of the model, by name.
        truth: The true neutrino (pt, eta, phi), or None where there is not exactly one.
        leptonic_b: Index into ``jets`` of the leptonic top's b jet, or None where unknown.
        weight: Event weights.
    """

    lepton: ak.Array
    jets: ak.Array
    met: ak.Array
    btag: ak.Array
    event: Any = None
    met_resolution: Any = None
    extras: dict[str, Any] = field(default_factory=dict)
    truth: ak.Array | None = None
    leptonic_b: ak.Array | None = None
    weight: Any = None

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of ``reco(...)`` and ``reco.posterior(...)``."""
        return {
            "lepton": self.lepton,
            "jets": self.jets,
            "met": self.met,
            "btag": self.btag,
            "event": self.event,
            "met_resolution": self.met_resolution,
            **self.extras,
        }
