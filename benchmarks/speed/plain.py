"""The yardstick: the paper's network in stock layers, eager and padded to 12 tokens."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

WIDTH, JETS, OUTPUTS = 64, 10, 30


class Plain(nn.Module):
    """From standardised features to the mixture's raw parameters."""

    def __init__(self) -> None:
        super().__init__()
        self.met, self.lepton, self.jet = (nn.Linear(n, WIDTH) for n in (2, 5, 5))
        layer = nn.TransformerEncoderLayer(
            WIDTH, 8, 4 * WIDTH, 0.01, "gelu", batch_first=True, norm_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(WIDTH), False)
        self.class_token = nn.Parameter(torch.randn(WIDTH))
        self.query_norm = nn.LayerNorm(WIDTH)
        self.attention = nn.MultiheadAttention(WIDTH, 1, batch_first=True)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 4 * WIDTH),
            nn.GELU(),
            nn.Dropout(0.01),
            nn.Linear(4 * WIDTH, WIDTH),
        )
        self.head = nn.Linear(WIDTH, OUTPUTS)

    def forward(self, met: Tensor, lepton: Tensor, jets: Tensor, padding: Tensor) -> Tensor:
        """Take (N, 1, 2), (N, 1, 5), (N, 10, 5) and which of the 12 tokens are padding."""
        tokens = torch.cat((self.met(met), self.lepton(lepton), self.jet(jets)), 1)
        tokens = self.encoder(tokens, src_key_padding_mask=padding)
        x = self.class_token.expand(len(tokens), 1, -1)
        x = x + self.attention(self.query_norm(x), tokens, tokens, padding, need_weights=False)[0]
        return self.head(x + self.feed_forward(x))[:, 0]


def plain_pass(events: int, device: str = "cpu") -> Callable[[], object]:
    """Return one forward pass over a batch that is already on the device."""
    # Until a process has freed a large block, glibc maps each of these tensors afresh, and the
    # pass takes a quarter longer.
    torch.empty(30 * 2**20, dtype=torch.uint8)
    torch.manual_seed(0)
    network = Plain().eval().to(device)
    shapes = ((1, 2), (1, 5), (JETS, 5))
    inputs = [torch.randn(events, *shape, device=device) for shape in shapes]
    padding = (torch.arange(JETS + 2) >= torch.randint(6, 10, (events, 1))).to(device)

    @torch.inference_mode()
    def run() -> Tensor:
        return network(*inputs, padding)

    return run
