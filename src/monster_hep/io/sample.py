"""The events that come with the package."""

import warnings
from pathlib import Path
from typing import Any, Literal

from monster_hep.options import checked_call

FinalState = Literal["lepton_jets", "dilepton"]


@checked_call
def sample_path(final_state: FinalState = "lepton_jets") -> Path:
    """Return the path of 2,000 simulated ttbar events, which no shipped model was trained on.

    Examples:
        >>> sample_path().name
        'sample.root'
    """
    name = "sample.root" if final_state == "lepton_jets" else f"{final_state}.root"
    return Path(__file__).parents[1] / "data" / name


def sample_events(final_state: FinalState = "lepton_jets") -> Any:
    """Return those events as coffea's NanoEvents.

    Examples:
        >>> len(sample_events())
        2000
    """
    from coffea.nanoevents import NanoEventsFactory

    with warnings.catch_warnings(action="ignore"):  # the sample has no cross-references
        return NanoEventsFactory.from_root({str(sample_path(final_state)): "Events"}).events()
