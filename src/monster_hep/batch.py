"""Events as flat arrays: what goes into a model, and what comes out."""

from dataclasses import dataclass
from enum import IntEnum
from types import ModuleType

import numpy as np

from monster_hep.errors import InputError
from monster_hep.kinematics import Array

EVENT_ROWS = (
    "lepton_pt",
    "lepton_eta",
    "lepton_phi",
    "lepton_mass",
    "lepton_is_muon",
    "met_pt",
    "met_phi",
    "met_resolution",
)
"""Rows of a model's event input, before any extra ones. A resolution of 0 means "not given"."""

JET_ROWS = ("pt", "eta", "phi", "mass", "btag")
"""Rows of a model's jet input, before any extra ones. A slot with pt 0 is empty."""

MAX_JETS = 10
MET_RESOLUTION_RANGE = (12.0, 50.0)


class Status(IntEnum):
    """Why an event has, or lacks, an answer."""

    OK = 0
    NO_LEPTON = 1
    NO_MET = 2
    BAD_LEPTON = 3
    BAD_MET = 4
    BAD_JET = 5
    BAD_RESOLUTION = 6
    BAD_EXTRA = 7
    BAD_ANSWER = 8


def namespace(array: Array) -> ModuleType:
    """Return the array-API module that works on ``array``, on the device where it is."""
    if isinstance(array, np.ndarray):
        return np
    from array_api_compat import array_namespace

    module: ModuleType = array_namespace(array)
    return module


def gev_per_unit(units: str) -> float:
    """Return the factor that turns a momentum in ``units`` into GeV."""
    factors = {"gev": 1.0, "mev": 1e-3}
    if str(units).lower() not in factors:
        raise InputError(f"units must be 'GeV' or 'MeV', not {units!r}")
    return factors[units.lower()]


@dataclass(frozen=True, slots=True)
class Batch:
    """M events that have a lepton and MET, in GeV and float32, not yet checked or cleaned.

    Attributes:
        event: ``EVENT_ROWS`` and extras, (rows, M).
        jets: ``JET_ROWS`` and extras of all T jets, (rows, T + 1). The last column is an empty
            jet, which padding points to.
        counts: Jets per event, (M,).
        numbers: Event numbers as int64, (M,), if they were given.
    """

    event: Array
    jets: Array
    counts: Array
    numbers: Array | None


@dataclass(frozen=True, slots=True)
class FlatResult:
    """One row per input event: named columns, zero where invalid, and each row's ``Status``."""

    columns: dict[str, Array]
    status: Array

    @property
    def valid(self) -> Array:
        """Whether each event has an answer."""
        return self.status == 0

    def counts(self) -> dict[str, int]:
        """Return the number of events with each status, by its lower-case name."""
        totals = np.bincount(self.status, minlength=len(Status)).tolist()
        return {status.name.lower(): totals[status] for status in Status}
