"""What a method takes and gives, by name. Everything generic is driven by it."""

from collections.abc import Collection
from dataclasses import field, replace
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field

from monster_hep.options import checked

DIRECTION = ("pt", "eta", "phi")
VECTOR = (*DIRECTION, "mass")
LEPTON_PREFIXES = ("lepton_", "lepton2_")
CONDITIONS = {
    "met_resolution": (),
    "met_covariance": ("met_stretch_x", "met_stretch_xy"),
    "top_mass": ("top_mass",),
}
"""What a caller may say about an event, and the rows that each adds; 0 means "not given".

A covariance sets ``met_resolution`` to sqrt((xx + yy) / 2), and its own rows to (xx - yy) and
2 xy, each over xx + yy.
"""

Kind = Literal[
    "vector", "massive_vector", "radius", "mass", "momentum", "jet", "probability", "flag", "score"
]
"""A radius holds the first vector with 68% probability, and a mass is that of the massive vectors'
sum. A jet is named ``ROLE_index``. A score has no unit."""
JOINT = "prob"
"""The probability that every role is filled and right."""
Condition = Annotated[str, Field(pattern=f"^({'|'.join(CONDITIONS)})$")]
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]
Extras = Annotated[tuple[str, ...], Field(max_length=64)]


def extra(name: str) -> str:
    """The row of an extra input, whose own name may be that of any other row."""
    return f"extra {name}"


@checked
class Signature:
    """A method's inputs and outputs.

    Attributes:
        collection: What its columns start with in a file.
        outputs: The kind of each output, by name.
        leptons: How many an event has.
        flavour: Whether it reads their flavour.
        charge: Whether it reads their charge.
        jets: Whether it reads jets and their tags.
        conditions: Those that it reads, each with the range that it was trained for.
        jet_extras: Names of further inputs with a value per jet.
        event_extras: Names of further inputs with a value per event.
    """

    collection: Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9]*$")]
    outputs: dict[Name, Kind]
    leptons: Literal[1, 2] = 1
    flavour: bool = False
    charge: bool = False
    jets: bool = True
    conditions: dict[Condition, tuple[float, float]] = field(default_factory=dict)
    jet_extras: Extras = ()
    event_extras: Extras = ()

    @property
    def extras(self) -> tuple[str, ...]:
        """The names of all the further inputs."""
        return (*self.jet_extras, *self.event_extras)

    @cached_property
    def lepton_prefixes(self) -> tuple[str, ...]:
        """What each lepton's rows start with."""
        return LEPTON_PREFIXES[: self.leptons]

    @cached_property
    def lepton_rows(self) -> tuple[str, ...]:
        """The rows that describe the leptons. One that is not read holds zeros."""
        fields = (*VECTOR, "is_muon", *["charge"] * self.charge)
        return tuple(prefix + name for prefix in self.lepton_prefixes for name in fields)

    @cached_property
    def condition_rows(self) -> tuple[str, ...]:
        """The last rows of the event input, which a caller may leave out."""
        return tuple(row for name in self.conditions for row in CONDITIONS[name])

    @cached_property
    def event_rows(self) -> tuple[str, ...]:
        """The rows of a network's event input."""
        met = ("met_pt", "met_phi", "met_resolution")
        return (*self.lepton_rows, *met, *map(extra, self.event_extras), *self.condition_rows)

    @cached_property
    def jet_rows(self) -> tuple[str, ...]:
        """The rows of its jet input. A slot whose pt is 0 is empty."""
        return (*VECTOR, "btag", *map(extra, self.jet_extras))

    @cached_property
    def needed_rows(self) -> frozenset[str]:
        """The rows of either input that a caller must give."""
        optional = ("is_muon", "met_resolution", *self.condition_rows)
        return frozenset(x for x in (*self.event_rows, *self.jet_rows) if not x.endswith(optional))

    def direction(self, event: Any) -> tuple[Any, Any]:
        """Of ``event_rows``, the leptons' summed eta and phi, which tell events apart."""
        rows = [
            [self.event_rows.index(p + k) for p in self.lepton_prefixes] for k in ("eta", "phi")
        ]
        eta, phi = (sum((event[row] for row in rest), event[first]) for first, *rest in rows)
        return eta, phi

    def named(self, *kinds: Kind) -> tuple[str, ...]:
        """The outputs of some kinds."""
        return tuple(name for name, kind in self.outputs.items() if kind in kinds)

    @cached_property
    def vectors(self) -> dict[str, str]:
        """What each vector's columns start with: nothing, if there is only one."""
        names = self.named("vector", "massive_vector")
        return {name: f"{name}_" if len(names) > 1 else "" for name in names}

    @cached_property
    def roles(self) -> tuple[str, ...]:
        """The jets that it names."""
        return tuple(name.removesuffix("_index") for name in self.named("jet"))

    @cached_property
    def flags(self) -> tuple[str, ...]:
        """The statements about an event whose probability it gives, as ``FLAG_prob``."""
        names = (name.removesuffix("_prob") for name in self.named("probability"))
        return tuple(name for name in names if name not in (*self.roles, JOINT))

    @cached_property
    def alike(self) -> tuple[int, ...]:
        """The places of the two roles that nothing tells apart, if there are such: q1 and q2."""
        return tuple(place for place, role in enumerate(self.roles) if role in ("q1", "q2"))

    @property
    def final_state(self) -> tuple[int, tuple[str, ...]]:
        """What two methods share if they answer the same question."""
        return self.leptons, tuple(self.vectors)

    @cached_property
    def vector_rows(self) -> dict[str, tuple[str, str]]:
        """The rows that hold the vectors, each with its vector and coordinate."""
        return {
            prefix + part: (name, part)
            for name, prefix in self.vectors.items()
            for part in (DIRECTION if self.outputs[name] == "vector" else VECTOR)
        }

    @cached_property
    def shared_rows(self) -> tuple[str, ...]:
        """The outputs that are the same whichever estimator chooses the vectors."""
        return self.named("momentum", "jet", "probability", "flag", "score")

    @cached_property
    def answer_rows(self) -> tuple[str, ...]:
        """The rows of an estimator's answer."""
        return (*self.vector_rows, *self.named("mass"), *self.named("radius"), *self.shared_rows)

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """The columns of a result: the answer's rows, with a mass for every vector."""
        vectors = (prefix + part for prefix in self.vectors.values() for part in VECTOR)
        return (*vectors, *self.answer_rows[len(self.vector_rows) :])

    @cached_property
    def momenta(self) -> tuple[str, ...]:
        """The answer's rows that carry the unit of momentum."""
        sizes = (row for row, (_, part) in self.vector_rows.items() if part in ("pt", "mass"))
        return (*sizes, *self.named("radius", "mass", "momentum"))

    def lacking(self, truth: Collection[str]) -> list[str]:
        """The vectors that some rows of truth do not hold."""
        return [name for name in self.vectors if f"{name}_pt" not in truth]

    def only_neutrinos(self) -> "Signature":
        """The same with no outputs but the massless vectors."""
        return replace(self, outputs=dict.fromkeys(self.named("vector"), "vector"))

    def without_roles(self, *roles: str) -> "Signature":
        """The same, less some jets and their probabilities."""
        gone = {f"{role}_{part}" for role in roles for part in ("index", "prob")}
        if roles and JOINT in self.outputs:  # they are chosen together, or not at all
            gone |= {JOINT, *self.named("jet")}
        return replace(self, outputs={k: v for k, v in self.outputs.items() if k not in gone})


LEPTON_JETS = Signature(
    collection="TTbar",
    outputs={
        "neutrino": "vector",
        **dict.fromkeys(("leptonic_top", "hadronic_top"), "massive_vector"),
        "m_tt": "mass",
        "m_tt_error": "momentum",
        **dict.fromkeys(("b_lep_index", "b_had_index", "q1_index", "q2_index"), "jet"),
        JOINT: "probability",
    },
)
DILEPTON = Signature(
    collection="TTbar",
    outputs={
        **dict.fromkeys(("neutrino", "antineutrino"), "vector"),
        **dict.fromkeys(("top", "antitop"), "massive_vector"),
        "m_tt": "mass",
        "m_tt_error": "momentum",
        **dict.fromkeys(("b_index", "bbar_index"), "jet"),
        JOINT: "probability",
    },
    leptons=2,
    charge=True,
)
