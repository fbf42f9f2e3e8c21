"""What to read from a file, shared by every command."""

import os
from typing import Annotated

from pydantic import Field, InstanceOf, NonNegativeInt

from monster_hep.io.layout import Layout
from monster_hep.options import checked

NumberOrBranch = Annotated[float | str | None, Field(union_mode="left_to_right")]


@checked
class ReadOptions:
    """The choices that a file cannot make for itself.

    Attributes:
        layout: ``"nanoaod"``, ``"delphes"``, ``"nuflows"`` or the path of a TOML layout.
            Left out, the built-in layout that fits the file.
        tree: The ROOT tree or HDF5 group, if not the layout's.
        btag: ``"BRANCH"`` for a 0/1 tag, ``"BRANCH:THRESHOLD"`` for a score above a threshold,
            or a cut such as ``"BTag & 2"``. The jets' prefix (``Jet_``) may be left out.
        met: The MET collection, such as ``"PuppiMET"``.
        met_resolution: GeV per MET component, or a branch that holds it in the file's units.
        truth: The true neutrino's collection, such as ``"GenNu"``; ``"auto"`` for the layout's
            own truth; None to read none.
        weight: The branch of event weights.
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
    met_resolution: NumberOrBranch = None
    truth: str | None = None
    weight: str | None = None
    extras: tuple[str, ...] = ()
    min_jets: NonNegativeInt = 0
    min_btags: NonNegativeInt = 0
