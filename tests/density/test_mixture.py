"""The mixture in any number of dimensions, against torch's own."""

import numpy as np
import pytest
import torch

from monster_hep.density import draws
from monster_hep.density.mixture import Mixture


@pytest.mark.parametrize("dimensions", [1, 2, 3, 6])
def test_density_gradient_and_draws(dimensions):
    generator = torch.Generator().manual_seed(0)
    raw = torch.randn(4 * Mixture.parameters(dimensions), 5, generator=generator).double()
    ours = Mixture.from_raw(raw, dimensions)
    gaussians = torch.distributions.MultivariateNormal(
        ours.mean.permute(2, 1, 0), scale_tril=ours.cholesky().permute(3, 2, 0, 1)
    )
    weights = torch.distributions.Categorical(logits=ours.log_weight.T)
    theirs = torch.distributions.MixtureSameFamily(weights, gaussians)

    y = torch.randn(dimensions, 5, generator=generator).double().requires_grad_()
    expected = theirs.log_prob(y.T)
    value, gradient = ours.log_prob_and_gradient(y.detach())
    torch.testing.assert_close((value, ours.log_prob(y)), (expected, expected))
    torch.testing.assert_close(gradient, torch.autograd.grad(expected.sum(), y)[0])

    uniform = draws.uniform(torch.arange(5), 0, 40_000, dimensions + 1)
    drawn = ours.sample(uniform[0], torch.special.ndtri(uniform[1:]))
    plain = Mixture.from_raw(raw.numpy(), dimensions)
    np.testing.assert_array_equal(draws.uniform(np.arange(5), 0, 40_000, dimensions + 1), uniform)
    np.testing.assert_allclose(plain.log_prob(y.detach().numpy()), value, equal_nan=False)
    normal = torch.special.ndtri(uniform[1:]).numpy()
    np.testing.assert_allclose(plain.sample(uniform[0].numpy(), normal), drawn, atol=1e-9)
    torch.testing.assert_close(drawn.mean(1).T, theirs.mean, atol=0.06, rtol=0)
    torch.testing.assert_close(drawn.var(1).T, theirs.variance, atol=0, rtol=0.08)
    median = ours.quantile(dimensions - 1, torch.tensor([0.5]).double())
    assert ((drawn[-1] < median).double().mean(0) - 0.5).abs().max() < 0.012
