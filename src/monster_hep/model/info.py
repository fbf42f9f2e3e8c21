"""Everything about a model but its weights."""

from dataclasses import field
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from monster_hep.arrays import Array, namespace
from monster_hep.model.signature import Name, Signature
from monster_hep.options import checked

Folds = Annotated[int, Field(ge=1, le=16)]


@checked
class JetCuts:
    """The jets a model was trained with, and so the only ones it is shown.

    Attributes:
        jet_min_pt: The model's jet threshold, in GeV.
        jet_max_eta: The model's jet acceptance.
    """

    jet_min_pt: NonNegativeFloat = 25.0
    jet_max_eta: PositiveFloat = 2.5


@checked
class ModelInfo:
    """A model's description, which is enough to run its graph.

    Attributes:
        architecture: The name of its network.
        shape: That network's sizes.
        signature: Its inputs and outputs.
        estimators: Those in its graph, the default first.
        cache_events: How many events the CPU is best given at once.
        cuts: Its jet cuts.
        folds: How many networks there are.
        folds_by: What chooses among them: the event's number, or else its lepton's direction.
        tied_top_mass: The top mass that it pulls events toward even when it is told none: a
            number, "unknown" if its training events did not say, or None if there is no pull.
        trusts_event_numbers: Whether they alone key its draws, as in format 1.
        provenance: The training data, recipe, validation figures and library versions.
    """

    architecture: str
    shape: dict[str, Any]
    signature: Signature
    estimators: Annotated[tuple[Name, ...], Field(min_length=1)]
    cache_events: Annotated[int, Field(ge=1, le=4096)]
    cuts: JetCuts = field(default_factory=JetCuts)
    folds: Folds = 1
    folds_by: Literal["event", "lepton"] = "event"
    tied_top_mass: float | Literal["unknown"] | None = "unknown"
    trusts_event_numbers: bool = False
    provenance: dict[str, Any] = field(default_factory=dict)

    def describe_top_mass(self) -> str:
        """Say what the model assumes of the top mass."""
        if self.tied_top_mass is None:
            is_input = "top_mass" in self.signature.conditions
            return "none is assumed" + ", unless it is given" * is_input
        known = self.tied_top_mass != "unknown"
        mass = f"{self.tied_top_mass:g} GeV" if known else "that of its training"
        return f"tied to {mass}; it pulls signal and background toward that mass"

    def fold_of(self, numbers: Array | None, lepton_eta: Array) -> Array | None:
        """Return the network that never saw each event; None if there is only one."""
        if self.folds == 1:
            return None
        if self.folds_by == "lepton" or numbers is None:
            xp = namespace(lepton_eta)
            numbers = xp.astype(abs(lepton_eta) * 10_000, xp.int64)
        return numbers % self.folds
