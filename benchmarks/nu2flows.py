"""nu2-Flows: the studies' flow, extended to two neutrinos as its paper describes.

A Transformer over the leptons, MET and the jets gives the context of ten couplings. It is narrower
than the published one, so that one core trains it until it levels off. In its favour, events are
first turned and mirrored into the frame of the positive lepton.
"""

import torch
from torch import Tensor, nn

from benchmarks.nuflows import CONTEXT, WIDTH, Coupling, Flow, Standardiser, Subnetwork
from monster_hep.density.coordinates import Coordinates, Standardised, cartesian
from monster_hep.model.signature import DILEPTON, VECTOR
from monster_hep.nn.base import Examples

COUPLINGS, LAYERS, JETS = 10, 3, 6
_TOKEN = 10
_SCALES = Standardised(*torch.tensor([0.0, 0, 0, 60, 60, 1.5]))


class Turned(Coordinates):
    """Each neutrino's px, py and eta, after a turn by phi and the mirrors in y and z."""

    DIMENSIONS = 6

    def turn(self, vector: Tensor) -> Tensor:
        """Take (pt, eta, phi) into the frame."""
        phi, sign_y, sign_z = self.context
        return torch.stack((vector[0], vector[1] * sign_z, (vector[2] - phi) * sign_y))

    def encode(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        rows, logs = zip(*(_SCALES.encode(self.turn(x)) for x in vectors.split(3)), strict=True)
        return torch.cat(rows), sum(logs)

    def decode(self, y: Tensor) -> Tensor:
        phi, sign_y, sign_z = self.context
        halves = map(_SCALES.decode, y.split(3))
        return torch.cat(
            [torch.stack((pt, eta * sign_z, at * sign_y + phi)) for pt, eta, at in halves]
        )


def _by_charge(event: Tensor) -> Tensor:
    """The leptons' pt, eta, phi and mass, (4, 2, N), the positive one first."""
    rows = dict(zip(DILEPTON.event_rows, event, strict=False))
    pair = torch.stack(
        [torch.stack([rows[p + k] for p in DILEPTON.lepton_prefixes]) for k in VECTOR]
    )
    return torch.where(rows["lepton_charge"] > 0, pair, pair.flip(1))


class Nu2Flows(Flow):
    """The flow, for the rows of ``DILEPTON``."""

    size = 6

    def __init__(self) -> None:
        super().__init__()
        self.scales, self.embedding = Standardiser(_TOKEN), Subnetwork(_TOKEN, WIDTH)
        layer = nn.TransformerEncoderLayer(
            WIDTH, 4, 2 * WIDTH, 0, batch_first=True, norm_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, LAYERS, nn.LayerNorm(WIDTH), False)
        self.summary = Subnetwork(3 * WIDTH, CONTEXT)
        self.couplings = nn.ModuleList(Coupling([3, 3], i % 2) for i in range(COUPLINGS))

    def _coordinates(self, event: Tensor) -> Turned:
        _, eta, phi, _ = _by_charge(event)
        sides = ((phi[1] - phi[0]).sin(), eta.sum(0))
        return Turned(phi[0], *(torch.where(side < 0, -1.0, 1.0) for side in sides))

    def _tokens(self, event: Tensor, jets: Tensor) -> tuple[Tensor, Tensor]:
        """The leptons, MET and the hardest jets, (features, tokens, N); and which are padding."""
        met, met_phi = event[len(DILEPTON.lepton_rows) :][:2]
        missing = torch.stack((met, 0 * met, met_phi, 0 * met)).unsqueeze(1)
        objects = torch.cat((_by_charge(event), missing, jets[:4, :JETS]), 1)
        pt, eta, _ = turned = self._coordinates(event).turn(objects)
        sizes = (torch.stack((pt, (pt * eta.cosh()).hypot(objects[3]))) + 1).log()
        kinds = torch.eye(3 + JETS, device=pt.device)[:3, :, None].expand(-1, -1, len(met))
        tags = nn.functional.pad(jets[4:5, :JETS], (0, 0, 3, 0))
        return torch.cat((cartesian(turned), eta[None], sizes, kinds, tags)), pt == 0

    def _context(self, event: Tensor, jets: Tensor) -> Tensor:
        tokens, padding = self._tokens(event, jets)
        tokens = self.embedding(self.scales(tokens)).transpose(0, 1)
        return self.summary(self.encoder(tokens, src_key_padding_mask=padding.T)[:, :3].flatten(1))

    def standardise(self, examples: Examples) -> None:
        tokens, padding = self._tokens(examples.event, examples.slots)
        self.scales.fit(tokens[:, ~padding])

    def point(self, event: Tensor, jets: Tensor) -> Tensor:
        """One draw, with no tops, since the log density chooses the epoch."""
        return nn.functional.pad(self.draw(event, jets, 1).best_of(1), (0, 0, 0, 8))
