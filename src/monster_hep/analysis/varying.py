"""The variations that a file stores, each selected afresh from one reading of its branches."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from monster_hep.analysis.met import follow_jets
from monster_hep.analysis.selection import Selector
from monster_hep.analysis.tables import Columns
from monster_hep.events.flat import Events
from monster_hep.io.plan import Plan
from monster_hep.io.sources import Source
from monster_hep.io.variations import NOSYS, Replacements, may_vary, variations_of


@dataclass(frozen=True)
class Stored:
    """Variations in the branches beside a plan's, by name."""

    plan: Plan
    replacements: Mapping[str, Replacements] = field(default_factory=dict)

    @classmethod
    def of(cls, plan: Plan, available: Collection[str]) -> "Stored":
        """All that change what is reconstructed. They bring their own weights, if they have any."""
        found, read = variations_of(plan.without_weights().branches, available), set(plan.branches)
        return cls(
            plan,
            {name: {k: x for k, x in each.items() if k in read} for name, each in found.items()},
        )

    def only(self, names: Collection[str]) -> "Stored":
        """Those of some names."""
        return Stored(self.plan, {k: x for k, x in self.replacements.items() if k in names})

    @property
    def branches(self) -> list[str]:
        """The plan's and the variations'."""
        varied = (branch for each in self.replacements.values() for branch in each.values())
        return list(dict.fromkeys([*self.plan.branches, *varied]))

    @property
    def has_nosys(self) -> bool:
        """Whether nominal branches are marked, as ATLAS's are. There an absent one is unvaried."""
        return any(name.endswith(NOSYS) for name in self.plan.branches)

    def lacks_met(self, name: str) -> bool:
        """Whether a variation moves the jets and has no MET of its own, so that MET must follow."""
        jets, met = (self.plan.tables[key].branches.values() for key in ("jets", "met"))
        varied = self.replacements[name].keys()
        return not self.has_nosys and not varied.isdisjoint(jets) and varied.isdisjoint(met)

    def describe(self, names: Collection[str]) -> str:
        """The end of a line about a run with some variations."""
        following = ", ".join(filter(self.lacks_met, self.replacements))
        return f"; variations: {', '.join(names) or 'none found'}" + (
            following and f"; MET follows the jets in: {following}"
        )

    def events(self, select: Selector, columns: Columns) -> Iterator[tuple[str, Events]]:
        """Each variation of a chunk, made when it is asked for."""
        for name, replacements in self.replacements.items():
            varied = {**columns, **{nominal: columns[x] for nominal, x in replacements.items()}}
            if self.lacks_met(name):
                varied |= follow_jets(self.plan.tables, self.plan.units, columns, varied)
            yield name, select(varied)


def varied_trees(source: Source, needed: Collection[str]) -> dict[str, Source]:
    """The other trees of a file that hold the same branches, as AnalysisTop's variations do."""
    others = (source.sibling(name) for name in source.trees if may_vary(source.tree or "", name))
    return {str(x.tree): x for x in others if all(name in x.branches for name in needed)}
