"""Simulated events that a study tries methods on."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np
import torch

import monster_hep as mh
from monster_hep.arrays import Array
from monster_hep.evaluation.comparison import Comparison
from monster_hep.evaluation.prediction import (
    EXAMPLE_EVENTS,
    Prediction,
    posterior_figures,
    prediction_of,
)
from monster_hep.events.flat import Events
from monster_hep.events.padding import pad
from monster_hep.inference.classical import WMassSolver
from monster_hep.inference.method import Method
from monster_hep.model.info import JetCuts
from monster_hep.model.signature import DIRECTION, VECTOR, Signature, extra
from monster_hep.nn.networks.default import DefaultNetwork

SIGNATURE = replace(DefaultNetwork.SIGNATURE, flavour=True)


class Trial:
    """Events that all have a lepton, MET and a true neutrino, with their padded ``sample``."""

    def __init__(self, events: Events, signature: Signature = SIGNATURE) -> None:
        self.events, self.signature = events, signature
        self.sample = pad(events, signature, JetCuts())

    @classmethod
    def of(
        cls, chunks: Iterable[Events], most: int | None = None, signature: Signature = SIGNATURE
    ) -> "Trial":
        """The first of the selected events that have truth."""
        parts = [c.read(np.flatnonzero((c.status == 0) & c.has_truth(signature))) for c in chunks]

        def join(values: list[Any]) -> Any:
            if isinstance(values[0], dict):
                return {name: join([each[name] for each in values]) for name in values[0]}
            return np.concatenate(values) if isinstance(values[0], np.ndarray) else values[0]

        return cls(
            Events(**join([{k: getattr(p, k) for k in Events.__annotations__} for p in parts])),
            signature,
        ).first(most)

    def __len__(self) -> int:
        return len(self.events)

    @property
    def scale(self) -> Array:
        """The top mass, resonance mass or least pT that each event was simulated with."""
        return self.events.columns[extra("GenScale")]

    def first(self, count: int | None) -> "Trial":
        """The first events."""
        return self.take(np.arange(len(self))[:count])

    def take(self, rows: Array) -> "Trial":
        """The events at some positions."""
        return Trial(self.events.read(rows), self.signature)

    def told(self, **conditions: float | None) -> "Trial":
        """The same events, of which a model is told other things; None leaves one out."""
        merged = {**self.events.constants, **conditions}
        return Trial(
            replace(self.events, constants={k: x for k, x in merged.items() if x}), self.signature
        )

    def shift_met(self, x: Array, y: Array) -> "Trial":
        """The same events, with a transverse vector added to MET."""
        columns = self.events.columns
        met = columns["met_pt"] * np.exp(1j * columns["met_phi"]) + x + 1j * y
        shifted = {"met_pt": abs(met), "met_phi": np.angle(met)}
        return Trial(replace(self.events, columns={**columns, **shifted}), self.signature)

    def predict(self, method: Method) -> Prediction:
        """A method's point estimate, and its radius and b jet if it gives them."""
        return prediction_of(method.solve(self.events), slice(None), self.sample)

    def baseline(self) -> Prediction:
        """The W-mass solution."""
        return self.predict(WMassSolver())

    def posterior(self, reco: mh.NeutrinoReconstructor) -> mh.Posterior:
        """A model's posterior."""
        return reco.solve_together([], self.events, posterior=True)[1][0]

    def densities(self, reco: mh.NeutrinoReconstructor) -> Prediction:
        """The log density, the intervals' verdicts and the first events' eta marginals."""
        rows = np.arange(len(self))
        return posterior_figures(
            self.posterior(reco), self.events, self.signature, rows, EXAMPLE_EVENTS
        )

    def compare(self, predictions: dict[str, Prediction], replicas: int = 200) -> Comparison:
        """Some methods side by side."""
        return Comparison(self.sample, predictions, replicas=replicas)

    def tensors(self) -> tuple[torch.Tensor, torch.Tensor]:
        """A network's event and jet inputs, cleaned afresh as ``reco`` cleans them."""
        padded = pad(self.events, self.signature, JetCuts()).map(torch.from_numpy)
        return padded.event, padded.slots

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The events as the awkward arguments of ``reco``."""
        columns, counts = self.events.columns, self.events.counts
        jets = ak.unflatten(ak.zip(dict(self.events.jets)), counts)
        names, prefixes = (
            (*VECTOR, *["charge"] * self.signature.charge),
            self.signature.lepton_prefixes,
        )
        leptons = ak.zip({k: np.stack([columns[p + k] for p in prefixes], 1) for k in names})
        return {
            "lepton": leptons if len(prefixes) > 1 else ak.to_packed(leptons[:, 0]),
            "jets": jets,
            "met": ak.zip({name: columns[f"met_{name}"] for name in ("pt", "phi")}),
            "btag": jets.btag,
            **self.events.constants,
        }


def from_tensor(neutrino: torch.Tensor) -> Prediction:
    """The prediction for (pt, eta, phi) rows."""
    return dict(zip(DIRECTION, neutrino.double().numpy(), strict=True))
