"""The bundled sample's truth as ATLAS stores it, and the sample without its truth."""

import awkward as ak
import numpy as np
from io_files import sample_columns

import monster_hep as mh


def partons(stop, top, b, decay, final_state="lepton_jets"):
    """A tree of truth for the first events of a sample, from templates of its branches' names."""
    events = mh.sample_events(final_state)[:stop]
    leptons = ak.concatenate([events.Electron, events.Muon], axis=1)
    leptons = leptons[ak.argsort(leptons.charge, ascending=False)]
    tree = {"eventNumber": events.event, "runNumber": events.run}

    def jet(origin, rank=0):
        return ak.pad_none(events.Jet[events.Jet.origin == origin], 2)[:, rank]

    def side(vector, quark, *products):
        parts = {(top, ""): (vector, 0), (b, ""): (quark, 0)}
        parts |= {(decay, number): product for number, product in zip("12", products, strict=True)}
        return {
            (template, number, field): ak.to_numpy(ak.fill_none(values, -1))
            for (template, number), (parton, pdg_id) in parts.items()
            for field, values in {
                **{name: parton[name] for name in ("eta", "phi")},
                "pt": parton.pt * 1000,
                "m": (parton.mass if "mass" in parton.fields else parton.pt * 0) * 1000,
                "pdgId": pdg_id + np.zeros(stop, int),
            }.items()
        }

    def leptonic(vector, quark, lepton, neutrino):
        number = ak.to_numpy(lepton.pdgId)
        return side(vector, quark, (neutrino, -number - np.sign(number)), (lepton, number))

    if final_state == "dilepton":
        sides = {"t": leptonic(events.GenTop, jet(1), leptons[:, 0], events.GenNu)}
        sides["tbar"] = leptonic(events.GenAntiTop, jet(2), leptons[:, 1], events.GenAntiNu)
    else:
        one = leptonic(events.GenTopLep, jet(1), leptons[:, 0], events.GenNu)
        other = side(events.GenTopHad, jet(2), (jet(3), 2), (jet(3, 1), -1))
        positive = ak.to_numpy(leptons.charge[:, 0] > 0)
        sides = {
            name: {key: np.where(own, one[key], other[key]) for key in one}
            for name, own in (("t", positive), ("tbar", ~positive))
        }
    for name, fields in sides.items():
        for (template, number, field), values in fields.items():
            tree[template.format(top=name, number=number, field=field)] = values
    return tree


def reconstructed(stop):
    """The sample's first events, without their truth."""
    columns = sample_columns(0, stop)
    return {k: x for k, x in columns.items() if not k.startswith(("Gen", "Jet_origin"))}
