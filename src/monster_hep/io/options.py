"""What to read from a file, shared by every command."""

import os
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, InstanceOf, NonNegativeInt, PositiveFloat

from monster_hep.errors import InputError
from monster_hep.io.layout import Layout
from monster_hep.options import checked

NumberOrBranch = Annotated[float | str, Field(union_mode="left_to_right")]
Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda x: (x,) if isinstance(x, str) else x or ())
]


def _three_parts(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    names = [name.strip() for name in given.split(",")]
    return names if len(names) > 1 else [f"{given}_cov{part}" for part in ("XX", "XY", "YY")]


Covariance = Annotated[
    tuple[NumberOrBranch, NumberOrBranch, NumberOrBranch] | None, BeforeValidator(_three_parts)
]


@checked
class ReadOptions:
    """The choices that a file cannot make for itself.

    Attributes:
        layout: A built-in layout's name, ``"auto"`` for the one that ``inspect`` drafts, or the
            path of a TOML layout. Left out, the built-in layout that fits the file.
        tree: The ROOT tree or HDF5 group, if not the layout's.
        btag: ``"BRANCH"`` for a 0/1 tag, ``"BRANCH:THRESHOLD"`` for a score above a threshold,
            a cut such as ``"BTag & 2"``, or ``"none"``. The jets' prefix may be left out.
        met: The MET collection, such as ``"PuppiMET"``.
        met_resolution: GeV per MET component, or a branch that holds it in the file's units.
        met_covariance: In its place: ``"XX,XY,YY"``, each a number of GeV^2 or a branch in the
            file's units, or a collection such as ``"MET"`` that has ``covXX`` and so on.
        top_mass: The top mass to assume, in GeV; in training, the one that was simulated.
        truth: The true neutrino's collection, such as ``"GenNu"``; ``"auto"`` for the layout's
            own truth; None to read none.
        weight: A branch of event weights, or a number in a fileset's metadata. Several multiply.
            Left out, the layout's own; ``"none"`` for none.
        extras: Further per-jet or per-event branches, for a model that takes them.
        min_jets: Select events with this many jets of pT > 25 GeV and abs(eta) < 2.5, at least
            0.4 from the lepton.
        min_btags: Select events in which this many of those jets are tagged.

    Examples:
        >>> ReadOptions(btag="btagDeepFlavB:0.3", min_jets=-1)
        Traceback (most recent call last):
        monster_hep.errors.InputError: min_jets must be greater than or equal to 0, not -1
    """

    layout: str | os.PathLike[str] | InstanceOf[Layout] | None = None
    tree: str | None = None
    btag: str | None = None
    met: str | None = None
    met_resolution: NumberOrBranch | None = None
    met_covariance: Covariance = None
    top_mass: PositiveFloat | None = None
    truth: str | None = None
    weight: Names = ()
    extras: Names = ()
    min_jets: NonNegativeInt = 0
    min_btags: NonNegativeInt = 0

    def __post_init__(self) -> None:
        if self.met_resolution is not None and self.met_covariance is not None:
            raise InputError("give met_resolution or met_covariance, not both")
        if "cov" in str(self.met_resolution).lower():
            raise InputError(
                f"{self.met_resolution} is a variance, and met_resolution its root: give "
                "met_covariance instead, as in --met-covariance MET"
            )
