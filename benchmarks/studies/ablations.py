"""Networks that lack one of the default model's ideas, or have only one. Never shipped."""

from dataclasses import replace

import torch
from torch import Tensor

from monster_hep.density.coordinates import WideShell, cartesian
from monster_hep.nn.base import Examples
from monster_hep.nn.networks.default import DefaultNetwork
from monster_hep.nn.networks.features import Features

SIGNATURE = replace(DefaultNetwork.SIGNATURE, conditions={"met_resolution": (5, 100)})
"""The studies' events have one top mass, which every network may learn."""


def in_lepton_frame(examples: Examples) -> Examples:
    """Rotate the lepton to phi = 0, and mirror so that its eta and MET's py are positive."""
    event, jets, truth = examples.event.clone(), examples.slots.clone(), examples.truth.clone()
    lepton_eta, lepton_phi = examples.event[1:3]
    sign_y = torch.where((event[6] - lepton_phi).sin() < 0, -1, 1)
    for phi in (event[2], event[6], jets[2], truth[2]):
        phi.copy_((phi - lepton_phi) * sign_y)
    for eta in (event[1], jets[1], truth[1]):
        eta *= torch.where(lepton_eta < 0, -1, 1)
    jets *= jets[0] > 0
    return replace(examples, event=event, slots=jets, truth=truth)


class WithoutPhysics(DefaultNetwork):
    """Sees momenta, tags and counts in the lepton's frame, but no masses or W-mass solutions."""

    def inputs(self, event: Tensor, jets: Tensor) -> Features:
        full = super().inputs(event, jets)
        shell, real = full.shell, full.real

        def transverse(pt: Tensor, phi: Tensor) -> tuple[Tensor, Tensor]:
            return pt * (phi - shell.phi).cos(), pt * (phi - shell.phi).sin() * shell.sign_y

        pt, eta, phi, mass, tag = jets[:5]
        scalars = (event[0].log(), event[1].abs(), event[7], event[7].sign(), real.sum(0))
        per_event = torch.stack((*transverse(event[5], event[6]), *scalars, tag.sum(0)))
        own = (*transverse(pt, phi), (eta - shell.eta) * shell.sign_z, pt.log1p(), mass, tag)
        return full._replace(
            event=_zero_padded(per_event, full.event),
            jets=_zero_padded(torch.stack(own), full.jets),
            shared=_zero_padded(per_event, full.shared),
            frame=full.frame._replace(root=0 * full.frame.root),
        )


def _zero_padded(rows: Tensor, like: Tensor) -> Tensor:
    return torch.cat((rows, torch.zeros_like(like[len(rows) :])))


class Cartesian(WideShell):
    """The lepton's frame with px, less the MET that ends the context, as the first coordinate."""

    def encode(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        pt, eta, phi = vectors[0], vectors[1] - self.eta, vectors[2] - self.phi
        px, py, pz = cartesian(torch.stack((pt, eta, phi)))
        across = torch.stack((px - self.context[-1], py * self.sign_y - self.centre)) / self.py_unit
        y = torch.cat((across, (pz * self.sign_z / self.pz_unit)[None]))
        return y, (pt * eta.cosh() / (self.py_unit**2 * self.pz_unit)).log()

    def decode(self, y: Tensor) -> Tensor:
        px, py = y[0] * self.py_unit + self.context[-1], y[1] * self.py_unit + self.centre
        return self.to_laboratory(px, py * self.sign_y, y[2] * self.pz_unit * self.sign_z)


class _CartesianFeatures(Features):
    def wide_shell(self) -> Cartesian:
        return Cartesian(*super().wide_shell().context, self.frame.met_x[0])


class WithoutShell(DefaultNetwork):
    """Has its mixture in px, py and pz."""

    def inputs(self, event: Tensor, jets: Tensor) -> Features:
        return _CartesianFeatures(*super().inputs(event, jets))
