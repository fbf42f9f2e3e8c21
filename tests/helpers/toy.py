"""A network for another final state: two leptons in; two vectors and a jet index out."""

import torch
from torch import nn

from monster_hep.arrays import namespace
from monster_hep.density.coordinates import Coordinates, Standardised
from monster_hep.model.signature import Signature
from monster_hep.nn.base import Network, Prediction
from monster_hep.nn.layers import Dense

ONE = Standardised(0.0, 0.0, 0.0, 60.0, 60.0, 1.5)


class TwoNeutrinos(Coordinates):
    DIMENSIONS = 6

    def decode(self, y):
        return namespace(y).concat([ONE.decode(y[:3]), ONE.decode(y[3:])])

    def encode(self, vectors):
        (first, log_first), (second, log_second) = map(ONE.encode, (vectors[:3], vectors[3:]))
        return namespace(vectors).concat((first, second)), log_first + log_second


class Toy(Network, name="toy"):
    SIGNATURE = Signature(
        collection="Pair",
        outputs={"neutrino": "vector", "antineutrino": "vector", "b_index": "jet"},
        leptons=2,
        charge=True,
    )
    COORDINATES = TwoNeutrinos

    def __init__(self, shape, signature):
        super().__init__(shape, signature)
        self.mixture = nn.Sequential(Dense(8, 32), nn.SiLU(), Dense(32, self.mixture_rows))
        self.jet = Dense(2, 1)

    def predict(self, event, jets):
        event = dict(zip(self.signature.event_rows, event.unbind(), strict=True))
        pt, eta, phi, _, tag = jets.unbind()
        inputs = [event["met_pt"] / 60 * side(event["met_phi"]) for side in (torch.cos, torch.sin)]
        closeness = 0
        for lepton in self.signature.lepton_prefixes:
            its_eta, its_phi, charge = (event[lepton + k] for k in ("eta", "phi", "charge"))
            inputs += [charge * x for x in (its_eta, its_phi.cos(), its_phi.sin())]
            closeness = closeness + charge * ((phi - its_phi).cos() - (eta - its_eta).abs())
        odds = self.jet(torch.stack((tag, closeness)).flatten(1)).reshape(pt.shape).exp() * (pt > 0)
        raw = self.mixture(torch.stack(inputs))
        return Prediction(TwoNeutrinos(), raw, {"b": odds / (odds.sum(0) + 1)})
