"""A columnflow producer. Copy it into your analysis, and add monster-hep to its columnar sandbox.

columnflow runs it again for each shift, with that shift's jets and MET under the nominal names.
"""

from functools import cache

from columnflow.columnar_util import EMPTY_FLOAT, set_ak_column
from columnflow.production import Producer, producer
from columnflow.util import maybe_import

ak = maybe_import("awkward")
mh = maybe_import("monster_hep")

MET, TAGGER, THRESHOLD = "MET", "btagDeepFlavB", 0.3
VECTOR = ("pt", "eta", "phi", "mass")
FIELDS = (*VECTOR, "dp68")


@cache
def reconstructor() -> "mh.NeutrinoReconstructor":
    return mh.NeutrinoReconstructor()


@producer(
    uses={
        *(f"{name}.{field}" for name in ("Electron", "Muon", "Jet") for field in VECTOR),
        *(f"Jet.{TAGGER}", f"{MET}.pt", f"{MET}.phi"),
    },
    produces={f"Neutrino.{field}" for field in FIELDS},
)
def neutrino(self: Producer, events: "ak.Array", **kwargs: object) -> "ak.Array":
    """For reduced events. One without exactly one lepton gets columnflow's empty value."""
    leptons = ak.concatenate([events[name][list(VECTOR)] for name in ("Electron", "Muon")], axis=1)
    lepton = ak.mask(ak.firsts(leptons), ak.num(leptons) == 1)
    btag = events.Jet[TAGGER] > THRESHOLD
    found = reconstructor()(lepton, events.Jet, events[MET], btag=btag, top_mass=172.5)
    for field in FIELDS:
        values = ak.fill_none(found[field], EMPTY_FLOAT)
        events = set_ak_column(events, f"Neutrino.{field}", values, value_type="float32")
    return events
