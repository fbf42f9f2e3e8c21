"""nu-Flows, the normalizing flow that the MoNSTER paper compares with, from its description.

An attention-weighted deep set summarises the jets, and seven conditional spline couplings with
LU-decomposed linear maps between them turn the neutrino's (px, py, eta) into a standard normal.
The paper gives no spline bins, spline range or context size; those are chosen here.
"""

import math
from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from zuko.transforms import LULinearTransform, MonotonicRQSTransform

from monster_hep.density.coordinates import Coordinates, Standardised, cartesian
from monster_hep.nn.base import Examples, Trainable
from monster_hep.nn.layers import InputLayer
from monster_hep.nn.networks.paper import paper_features

WIDTH = 64
CONTEXT = 32
COUPLINGS = 7
BINS = 10
BOUND = 4.0  # of the splines, in standard deviations of the target
DRAWS = 256


class Draws(NamedTuple):
    """Neutrinos as pt, eta and phi (rows, draws, N), and their log density up to a constant."""

    neutrinos: Tensor
    log_density: Tensor

    def best_of(self, count: int) -> Tensor:
        """Return the empirical mode of the first ``count`` draws; one draw is a plain sample."""
        best = self.log_density[:count].argmax(0)
        return self.neutrinos.gather(1, best.expand(len(self.neutrinos), 1, -1))[:, 0]


class Subnetwork(nn.Module):
    """Two hidden layers with LeakyReLU, layer normalisation and a residual connection."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(nn.Linear(size, WIDTH), nn.LeakyReLU(0.1), nn.LayerNorm(WIDTH))
            for size in (inputs, WIDTH)
        )
        self.last = nn.Linear(WIDTH, outputs)

    def forward(self, *inputs: Tensor) -> Tensor:
        hidden = self.first(torch.cat(inputs, -1))
        return self.last(hidden + self.second(hidden))


class Coupling(nn.Module):
    """A spline on one of two parts given the other, then a linear map. It starts as the identity.

    The split is a slice: zuko's own coupling indexes by a mask, which a CUDA graph cannot hold.
    """

    def __init__(self, sizes: list[int], moved: int) -> None:
        super().__init__()
        self.sizes, self.moved, size = sizes, moved, sum(sizes)
        self.knots = Subnetwork(sizes[1 - moved] + CONTEXT, sizes[moved] * (3 * BINS - 1))
        nn.init.zeros_(self.knots.last.weight)
        nn.init.zeros_(self.knots.last.bias)
        self.lu_offset = nn.Parameter(torch.zeros(size, size))  # decays toward the identity

    def _spline(self, parts: list[Tensor], context: Tensor) -> MonotonicRQSTransform:
        knots = self.knots(parts[1 - self.moved], context).unflatten(-1, (-1, 3 * BINS - 1))
        return MonotonicRQSTransform(*knots.split([BINS, BINS, BINS - 1], -1), bound=BOUND)

    def _linear(self) -> LULinearTransform:
        return LULinearTransform(self.lu_offset + self._identity())

    def _identity(self) -> Tensor:
        return torch.eye(len(self.lu_offset), device=self.lu_offset.device)

    def forward(self, y: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """Step toward the normal; also return the log of the step's Jacobian."""
        parts = list(y.split(self.sizes, -1))
        parts[self.moved], log_slope = self._spline(parts, context).call_and_ladj(parts[self.moved])
        z, log_scale = self._linear().call_and_ladj(torch.cat(parts, -1))
        return z, log_slope.sum(-1) + log_scale

    def inverse(self, z: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """Undo ``forward``; also return the part of its log Jacobian that differs between draws."""
        columns = self._linear().inv(self._identity())
        parts = list((z @ columns).split(self.sizes, -1))
        spline = self._spline(parts, context)
        parts[self.moved] = spline.inv(parts[self.moved])
        return torch.cat(parts, -1), spline.call_and_ladj(parts[self.moved])[1].sum(-1)


class Standardiser(InputLayer):
    """Only the standardising half of an input layer, with features last."""

    def __init__(self, features: int) -> None:
        super().__init__(features, 1)
        self.requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        return (x.movedim(0, -1) - self.mean) / self.width


class Flow(Trainable):
    """Couplings that take ``size`` coordinates to a standard normal, given an event's context."""

    size: int
    couplings: nn.ModuleList

    @abstractmethod
    def _coordinates(self, event: Tensor) -> Coordinates: ...

    @abstractmethod
    def _context(self, event: Tensor, jets: Tensor) -> Tensor: ...

    def log_density(self, event: Tensor, jets: Tensor, neutrino: Tensor) -> Tensor:
        """Return the log density of the neutrinos' rows in px, py and eta, with momenta in GeV."""
        context = self._context(event, jets)
        y, total = self._coordinates(event).encode(neutrino)
        z = y.T
        for coupling in self.couplings:
            z, log_jacobian = coupling(z, context)
            total = total + log_jacobian
        return total - 0.5 * z.square().sum(-1) - 0.5 * len(y) * math.log(2 * math.pi)

    def loss(self, examples: Examples) -> Tensor:
        return -self.log_density(examples.event, examples.slots, examples.truth[: self.size])

    @torch.no_grad()
    def draw(self, event: Tensor, jets: Tensor, count: int = DRAWS, seed: int = 0) -> Draws:
        """Sample each event's posterior, a bounded number of draws at a time."""
        generator = torch.Generator(event.device).manual_seed(seed)
        at_once = 2**20 if event.is_cuda else 2**12
        points, densities = [], []
        for part in self._context(event, jets).split(max(at_once // count, 1)):
            z = torch.randn(count, len(part), self.size, generator=generator, device=event.device)
            total = -0.5 * z.square().sum(-1)
            for coupling in reversed(self.couplings):
                z, log_jacobian = coupling.inverse(z, part.expand(count, -1, -1))
                total = total + log_jacobian
            points.append(z.movedim(-1, 0))
            densities.append(total)
        return Draws(
            self._coordinates(event).decode(torch.cat(points, -1)), torch.cat(densities, -1)
        )

    def point(self, event: Tensor, jets: Tensor) -> Tensor:
        return self.draw(event, jets).best_of(DRAWS)


class NuFlows(Flow):
    """The flow. Inputs are the paper network's, and the numbers of jets and tags."""

    size = 3

    def __init__(self) -> None:
        super().__init__()
        self.event_scales, self.jet_scales = Standardiser(9), Standardiser(5)
        self.target_scales = Standardiser(3)
        self.jet_features, self.jet_attention = Subnetwork(14, CONTEXT), Subnetwork(14, 1)
        self.jet_summary = Subnetwork(CONTEXT + 9, CONTEXT)
        self.embedding = Subnetwork(CONTEXT + 9, CONTEXT)
        self.couplings = nn.ModuleList(Coupling([2, 1], 1 - i % 2) for i in range(COUPLINGS))

    @staticmethod
    def _features(event: Tensor, jets: Tensor) -> tuple[Tensor, Tensor]:
        met, lepton, per_jet = paper_features(event, jets)
        counts = torch.stack((jets[0].sign().sum(0), jets[4].sum(0)))
        return torch.cat((met, lepton, counts)), per_jet

    def _coordinates(self, event: Tensor) -> Standardised:
        return Standardised(*self.target_scales.mean, *self.target_scales.width)

    def _context(self, event: Tensor, jets: Tensor) -> Tensor:
        per_event, per_jet = self._features(event, jets)
        per_event, per_jet = self.event_scales(per_event), self.jet_scales(per_jet)
        real = (jets[0] > 0).unsqueeze(-1)
        inputs = (per_jet, per_event.expand(len(per_jet), -1, -1))
        attention = self.jet_attention(*inputs).masked_fill(~real, -1e9).softmax(0) * real
        pooled = (attention * self.jet_features(*inputs)).sum(0)
        return self.embedding(self.jet_summary(pooled, per_event), per_event)

    def standardise(self, examples: Examples) -> None:
        per_event, per_jet = self._features(examples.event, examples.slots)
        self.event_scales.fit(per_event)
        self.jet_scales.fit(per_jet[:, examples.slots[0] > 0])
        self.target_scales.fit(torch.cat((cartesian(examples.truth)[:2], examples.truth[1:2])))
