"""The two networks' settings, readable without torch."""

from dataclasses import dataclass
from typing import ClassVar

from monster_hep.errors import InputError

_LIMITS = {"components": 32, "width": 512, "layers": 8, "jet_width": 512, "heads": 16}


def _check(shape: "Architecture", shared_width: str) -> None:
    for name, most in _LIMITS.items():
        value = getattr(shape, name, 1)
        if not isinstance(value, int) or not 1 <= value <= most:
            raise InputError(f"{name} must be a whole number from 1 to {most}, not {value!r}")
    if getattr(shape, shared_width) % shape.heads:
        raise InputError(f"{shared_width} must be a multiple of heads, which is {shape.heads}")


@dataclass(frozen=True)
class PaperArchitecture:
    """The paper's Transformer.

    Attributes:
        components: K, the number of Gaussians.
        width: The embedding dimension.
        layers: Encoder layers.
        heads: Attention heads in each encoder layer.
        dropout: The rate in the feed-forward networks.
    """

    NAME: ClassVar[str] = "paper"
    ESTIMATORS: ClassVar[tuple[str, ...]] = ("component",)

    components: int = 3
    width: int = 64
    layers: int = 2
    heads: int = 8
    dropout: float = 0.01

    def __post_init__(self) -> None:
        _check(self, "width")
        if not 0 <= self.dropout < 1:
            raise InputError(f"dropout must be at least 0 and below 1, not {self.dropout}")


@dataclass(frozen=True)
class DefaultArchitecture:
    """A small set network in the lepton's frame.

    Attributes:
        components: K, the number of Gaussians.
        width: Of the layers that see the whole event.
        layers: How many of those there are.
        jet_width: Of the two layers that see each jet.
        heads: Attention-weighted sums over the jets; each takes an equal share of ``jet_width``.
    """

    NAME: ClassVar[str] = "default"
    ESTIMATORS: ClassVar[tuple[str, ...]] = ("on_shell", "unconstrained", "component")

    components: int = 6
    width: int = 80
    layers: int = 3
    jet_width: int = 48
    heads: int = 2

    def __post_init__(self) -> None:
        _check(self, "jet_width")


Architecture = PaperArchitecture | DefaultArchitecture
ARCHITECTURES: dict[str, type[Architecture]] = {
    "default": DefaultArchitecture,
    "paper": PaperArchitecture,
}
