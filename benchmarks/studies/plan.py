"""Which networks the studies train, most important first."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.nuflows import NuFlows
from benchmarks.studies.ablations import SIGNATURE, WithoutPhysics, WithoutShell
from monster_hep.model.architectures import GeneralArchitecture, PaperArchitecture
from monster_hep.model.recipe import Recipe
from monster_hep.nn.base import Trainable
from monster_hep.nn.networks.default import DefaultNetwork
from monster_hep.nn.networks.paper import PaperNetwork

PAPER, DEFAULT = PaperNetwork.RECIPE, DefaultNetwork.RECIPE
GROUPS = ("nuflows", "paper", "ablation", "frame", "curve", "scan")
COMPONENT_COUNTS = (3, 2, 5, 8, 4, 6, 7)
CURVE_DIVISORS = (2, 4)


@dataclass(frozen=True)
class Run:
    """One training.

    Attributes:
        group: The study that it belongs to.
        label: What sets it apart within the group, besides its seed.
        divisor: It sees this many times fewer events, for as many times more epochs.
        lepton_frame: Whether the events are first turned into the lepton's frame.
    """

    group: str
    label: str
    network: Callable[[], Trainable]
    recipe: Recipe
    divisor: int = 1
    lepton_frame: bool = False

    @property
    def name(self) -> str:
        """Unique within a plan."""
        return f"{self.group}, {self.label}, seed {self.recipe.seed}"


def plan(
    *, epochs: int, seeds: int, scan_epochs: int, scan_seeds: int, batch_size: int
) -> list[Run]:
    """Every run. The paper's learning rate grows with the root of a larger batch."""
    rate = PAPER.learning_rate * (batch_size / PAPER.batch_size) ** 0.5
    paper = replace(PAPER, epochs=epochs, batch_size=batch_size, learning_rate=rate)
    default = replace(DEFAULT, epochs=epochs, vary_met=True, harden=True)
    unvaried = replace(default, vary_met=False, harden=False)
    paper_network = partial(PaperNetwork, PaperArchitecture(), PaperNetwork.SIGNATURE)
    shape = GeneralArchitecture(), SIGNATURE
    default_network = partial(DefaultNetwork, *shape)

    runs = []
    for seed in range(seeds):
        runs.append(Run("nuflows", "nu-Flows", NuFlows, replace(paper, seed=seed)))
        runs.append(Run("paper", "Paper", paper_network, replace(paper, seed=seed)))
    runs += [
        Run("ablation", "Default", default_network, default),
        Run("ablation", "Default, no physics features", partial(WithoutPhysics, *shape), default),
        Run("ablation", "Default, no W-mass coordinate", partial(WithoutShell, *shape), default),
        Run("ablation", "Default, no varied detector", default_network, unvaried),
        Run("frame", "Paper, in the lepton's frame", paper_network, paper, lepton_frame=True),
    ]
    for divisor in CURVE_DIVISORS:
        longer = replace(paper, epochs=epochs * divisor)
        runs.append(Run("curve", f"Paper, 1/{divisor}", paper_network, longer, divisor))
    for seed in range(scan_seeds):
        for count in COMPONENT_COUNTS:
            network = partial(
                PaperNetwork, PaperArchitecture(components=count), PaperNetwork.SIGNATURE
            )
            runs.append(
                Run("scan", f"K = {count}", network, replace(paper, epochs=scan_epochs, seed=seed))
            )
    return runs
