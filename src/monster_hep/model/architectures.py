"""The sizes of the built-in networks."""

from typing import Annotated

from pydantic import Field

from monster_hep.errors import InputError
from monster_hep.model.recipe import Share
from monster_hep.options import checked

Components = Annotated[int, Field(ge=1, le=32)]
Width = Annotated[int, Field(ge=1, le=512)]
SharedWidth = Annotated[int, Field(ge=4, le=512, multiple_of=4)]
Layers = Annotated[int, Field(ge=1, le=8)]
Heads = Annotated[int, Field(ge=1, le=16)]


@checked
class Architecture:
    """What every network has.

    Attributes:
        components: K, the number of Gaussians.
    """

    components: Components = 3


@checked
class PaperArchitecture(Architecture):
    """The paper's Transformer.

    Attributes:
        dropout: The rate in the feed-forward layers of the paper's network.
    """

    width: Width = 64
    layers: Layers = 2
    heads: Heads = 8
    dropout: Share = 0.01

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise InputError(f"width must be a multiple of heads, which is {self.heads}")


@checked
class DefaultArchitecture(Architecture):
    """A small set network in the lepton's frame.

    Attributes:
        width: Of the layers that see the whole event.
        layers: How many of those there are.
        jet_width: Of the default network's layers that see each jet.
        heads: Attention heads.
    """

    components: Components = 6
    width: Width = 80
    layers: Layers = 3
    jet_width: Width = 48
    heads: Heads = 2

    def __post_init__(self) -> None:
        if self.jet_width % self.heads:
            raise InputError(f"jet_width must be a multiple of heads, which is {self.heads}")


@checked
class GeneralArchitecture(DefaultArchitecture):
    """The same for every process, whose taus and lost leptons need components of their own."""

    components: Components = 8
    width: Width = 64
    jet_width: Width = 32


@checked
class TopArchitecture(Architecture):
    """The networks of the whole ttbar event."""

    components: Components = 6
    width: Width = 80
    layers: Layers = 3
    jet_width: SharedWidth = 40


@checked
class DileptonArchitecture(TopArchitecture):
    """The same with two neutrinos, whose posterior has more peaks."""

    components: Components = 12
    width: Width = 64
    jet_width: SharedWidth = 32
