"""A user's own selection of objects."""

from dataclasses import dataclass, field, replace
from typing import Any

import awkward as ak
import numpy as np

from monster_hep.arrays import Array
from monster_hep.errors import InputError
from monster_hep.events.arguments import Arguments, common_length, spelt_out
from monster_hep.events.flat import Events
from monster_hep.events.vectors import as_layout, four_vectors
from monster_hep.model.signature import CONDITIONS, Signature
from monster_hep.physics.kinematics import Momentum


@dataclass(frozen=True)
class Objects:
    """What the reconstruction, training and evaluation take: one row per event, in GeV.

    Attributes:
        lepton: The lepton, or a list of two; None where the event is not selected.
        jets: The jets, cleaned or not.
        met: The missing transverse momentum.
        btag: A boolean per jet.
        event: Event numbers, which key random draws and choose the fold.
        met_resolution: GeV per MET component; a number or one per event.
        extras: Further per-jet or per-event inputs of the model, by name.
        truth: The true neutrino (pt, eta, phi), or None where it is unknown. For a
            model with several vectors, a record with a field for each, and for each jet index.
        leptonic_b: Index into ``jets`` of the leptonic top's b jet, or None where unknown.
        weight: Event weights.
        met_covariance: In place of ``met_resolution``, as for the reconstructor.
        top_mass: The top mass to assume.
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
    met_covariance: Any = None
    top_mass: float | None = None

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of ``reco(...)`` and ``reco.posterior(...)``."""
        return {
            "lepton": self.lepton,
            "jets": self.jets,
            "met": self.met,
            "btag": self.btag,
            "event": self.event,
            **{name: getattr(self, name) for name in CONDITIONS},
            **self.extras,
        }

    @np.errstate(all="ignore")
    def flat(self, signature: Signature) -> Events:
        """What a method of this signature needs of the objects, as flat arrays."""
        weight = np.full(len(self.lepton), self.weight) if np.isscalar(self.weight) else self.weight
        given = {"lepton": self.lepton, "truth": self.truth, "weight": weight}
        given["leptonic_b"] = self.leptonic_b
        common_length({k: as_layout(x, k) for k, x in given.items() if x is not None})
        used = replace(self, extras={k: x for k, x in self.extras.items() if k in signature.extras})
        events = Arguments(spelt_out(used.arguments()), signature).read(slice(0, len(self.lepton)))
        return replace(
            events,
            truth=self._flat_truth(signature),
            weight=None if weight is None else filled(weight, np.nan),
        )

    def _flat_truth(self, signature: Signature) -> dict[str, Array]:
        truth = {} if self.leptonic_b is None else {"b_index": filled(self.leptonic_b, -1)}
        if self.truth is not None:
            for name, vector in given_vectors(self.truth, signature, "truth").items():
                truth |= {f"{name}_{part}": x for part, x in vector._asdict().items()}
            for name in {*signature.named("jet"), "decay"} & set(self.truth.fields):
                truth[name] = filled(self.truth[name], -1)
        return truth


def filled(values: Any, missing: float) -> Array:
    """A rectangular array in NumPy, with ``missing`` in place of None."""
    return np.asarray(ak.to_numpy(ak.fill_none(values, missing)))


def given_vectors(array: Any, signature: Signature, name: str) -> dict[str, Momentum]:
    """A signature's vectors, from records laid out like its results. The tops may be left out."""
    tops, fields = signature.named("massive_vector"), getattr(array, "fields", ())
    if tops and not set(tops) & set(fields):
        signature = signature.only_neutrinos()
        array = array["neutrino"] if len(signature.vectors) == 1 and "neutrino" in fields else array
    if len(signature.vectors) == 1:
        return dict.fromkeys(signature.vectors, four_vectors(array, name))
    if not signature.vectors.keys() <= set(ak.fields(array)):
        raise InputError(f"{name} needs the fields {', '.join(signature.vectors)}")
    return {field: four_vectors(array[field], f"{name}.{field}") for field in signature.vectors}
