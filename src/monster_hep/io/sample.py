"""The events that come with the package."""

import warnings
from pathlib import Path
from typing import Any


def sample_path() -> Path:
    """Return the path of 2,000 simulated ttbar events, which no shipped model was trained on.

    Examples:
        >>> sample_path().name
        'sample.root'
    """
    return Path(__file__).parents[1] / "data" / "sample.root"


def sample_events() -> Any:
    """Return those events as coffea's NanoEvents.

    Examples:
        >>> len(sample_events())
        2000
    """
    from coffea.nanoevents import NanoEventsFactory

    with warnings.catch_warnings(action="ignore"):  # the sample has no cross-references
        return NanoEventsFactory.from_root({str(sample_path()): "Events"}).events()
