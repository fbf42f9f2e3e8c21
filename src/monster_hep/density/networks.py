"""The coordinates of each network's mixture: all that its posterior needs of it."""

from monster_hep.density.coordinates import Coordinates, Shell, Standardised, WideShell
from monster_hep.density.top_pair import OneLepton, TwoLeptons
from monster_hep.errors import ModelFileError
from monster_hep.model.info import ModelInfo

COORDINATES: dict[str, type[Coordinates]] = {
    "default": WideShell,
    "ttbar": Shell,
    "paper": Standardised,
    "lepton_jets": OneLepton,
    "dilepton": TwoLeptons,
}
"""By architecture. Any other network adds its own when it is defined."""

LEADING = 5
"""How many of the likeliest assignments a posterior holds."""


def coordinates_of(info: ModelInfo) -> type[Coordinates]:
    """Those of a model."""
    if info.architecture not in COORDINATES:
        raise ModelFileError(f"import the module that defines the network {info.architecture!r}")
    return COORDINATES[info.architecture]
