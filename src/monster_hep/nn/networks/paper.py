"""The network of the MoNSTER paper: a small Transformer with class attention."""

import torch
from torch import Tensor, nn

from monster_hep.density.coordinates import Standardised, cartesian
from monster_hep.model.architectures import PaperArchitecture
from monster_hep.model.signature import Signature
from monster_hep.nn.base import Examples, Network, Prediction
from monster_hep.nn.layers import InputLayer, extra_layer

_MASKED = -1e9


def _object_features(pt: Tensor, eta: Tensor, phi: Tensor, mass: Tensor, flag: Tensor) -> Tensor:
    energy2 = (pt * eta.cosh()).square() + mass * mass
    log_energy = 0.5 * energy2.clamp(min=1e-6).log()
    return torch.stack((pt * phi.cos(), pt * phi.sin(), eta, log_energy, flag))


def paper_features(event: Tensor, jets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the inputs for MET (2, N), the lepton (5, N) and the jets (5, J, N)."""
    met = torch.stack((event[6].cos(), event[6].sin())) * event[5]
    return met, _object_features(*event[:5].unbind()), _object_features(*jets[:5].unbind())


class Block(nn.Module):
    """Pre-norm attention, then a pre-norm feed-forward network, each with a residual."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU(),
            nn.Dropout(dropout),
            nn.Linear(4 * width, width),
        )

    def forward(self, x: Tensor, bias: Tensor, memory: Tensor | None = None) -> Tensor:
        """Let tokens (N, T, E) attend to ``memory``, or to each other; ``bias`` hides padding."""
        normed = self.attention_norm(x)
        memory = normed if memory is None else memory
        query, key, value = (
            layer(source).unflatten(-1, (self.heads, -1))
            for layer, source in ((self.query, normed), (self.key, memory), (self.value, memory))
        )
        scores = query.transpose(1, 2) @ key.permute(0, 2, 3, 1) * query.shape[-1] ** -0.5 + bias
        mixed = scores.softmax(-1) @ value.transpose(1, 2)
        x = x + self.output(mixed.transpose(1, 2).flatten(2))
        result: Tensor = x + self.feed_forward(x)
        return result


class PaperNetwork(Network, name="paper"):
    """Per-object projections, an encoder, class attention and a mixture in (px, py, eta)."""

    SIGNATURE = Signature(collection="Neutrino", outputs={"neutrino": "vector"}, flavour=True)
    SHAPE = PaperArchitecture
    CACHE_EVENTS = 64
    target_scales: Tensor

    def __init__(self, shape: PaperArchitecture, signature: Signature) -> None:
        super().__init__(shape, signature)
        width = shape.width
        self.met, self.lepton, self.jet = (InputLayer(n, width) for n in (2, 5, 5))
        self.jet_extras = extra_layer(signature.jet_extras, width)
        self.event_extras = extra_layer(signature.event_extras, width)
        self.encoder = nn.ModuleList(
            Block(width, shape.heads, shape.dropout) for _ in range(shape.layers)
        )
        self.encoder_norm = nn.LayerNorm(width)
        self.class_token = nn.Parameter(0.02 * torch.randn(width))
        self.class_attention = Block(width, 1, shape.dropout)
        self.head = nn.Linear(width, self.mixture_rows)
        self.register_buffer("target_scales", torch.zeros(Standardised.ROWS, 1))

    def standardise(self, examples: Examples) -> None:
        met, lepton, jets = paper_features(examples.event, examples.slots)
        self.met.fit(met)
        self.lepton.fit(lepton)
        self.jet.fit(jets[:, examples.slots[0] > 0])
        super().standardise(examples)
        if not self.target_scales.any():
            target = torch.cat((cartesian(examples.truth)[:2], examples.truth[1:2]))
            self.target_scales[:, 0] = torch.cat((target.mean(1), target.std(1)))

    def predict(self, event: Tensor, jets: Tensor) -> Prediction:
        met, lepton, jet_features = paper_features(event, jets)
        met, jet_tokens = self.met(met), self.jet(jet_features.flatten(1))
        if self.jet_extras is not None:
            jet_tokens = jet_tokens + self.jet_extras(self.extras("jet_extras", jets).flatten(1))
        if self.event_extras is not None:
            met = met + self.event_extras(self.extras("event_extras", event))
        tokens = torch.cat((met, self.lepton(lepton), jet_tokens), 1).T
        tokens = tokens.reshape(-1, event.shape[1], tokens.shape[1]).transpose(0, 1)
        hidden = torch.cat((torch.zeros_like(event[:2]), (jets[0] <= 0) * _MASKED))
        bias = hidden.T[:, None, None, :]
        for block in self.encoder:
            tokens = block(tokens, bias)
        query = self.class_token.expand(event.shape[1], 1, -1)
        summary = self.class_attention(query, bias, self.encoder_norm(tokens))
        return Prediction(Standardised(*self.target_scales), self.head(summary[:, 0]).T)
