"""The nu-Flows opponent and the ablated networks: real densities, fit for the GPU trainer."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import monster_hep as mh
from benchmarks.nu2flows import Nu2Flows
from benchmarks.nuflows import NuFlows
from benchmarks.studies.ablations import Cartesian, WithoutPhysics, WithoutShell, in_lepton_frame
from monster_hep.analysis.streaming import iterate_events
from monster_hep.model.architectures import DefaultArchitecture
from monster_hep.model.info import JetCuts
from monster_hep.model.recipe import Recipe
from monster_hep.model.signature import DILEPTON
from monster_hep.physics.kinematics import Momentum, mass_of
from monster_hep.training.data import collect, split
from monster_hep.training.trainer import Trainer

DEFAULT = DefaultArchitecture(), WithoutShell.SIGNATURE


@pytest.fixture(scope="module")
def examples(sample_path):
    read = mh.ReadOptions(btag="btag", truth="GenNu")
    return collect(iterate_events(sample_path, read), WithoutShell.SIGNATURE, JetCuts())[0]


@pytest.fixture(scope="module")
def trainer(examples):
    training, validation = split(examples, 0.02)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        trainer = Trainer(NuFlows(), training, validation, Recipe(epochs=3, keep_best="loss"))
    trainer.fit()
    trainer.network.requires_grad_(False)
    return trainer


def test_training_lowers_the_loss(trainer):
    assert trainer.history[-1]["loss"] < trainer.history[0]["loss"] - 0.2


def test_density_integrates_to_one(trainer, examples):
    count, width = 20_000, np.array([[100.0], [100.0], [2.0]])
    normal = np.random.default_rng(0).normal(size=(3, count))
    px, py, eta = normal * width
    proposal = np.exp(-0.5 * normal**2).prod(0) / (width.prod() * (2 * np.pi) ** 1.5)
    points = torch.tensor(np.stack((np.hypot(px, py), eta, np.arctan2(py, px)))).float()
    one = examples.take(torch.zeros(count, dtype=torch.long))
    density = trainer.network.log_density(one.event, one.slots, points).exp().numpy()
    assert np.mean(density / proposal) == pytest.approx(1, abs=0.08)


def test_draws_carry_their_own_density(trainer, examples):
    one = examples.take(torch.zeros(64, dtype=torch.long))
    draws = trainer.network.draw(one.event[:, :1], one.slots[..., :1], 64)
    exact = trainer.network.log_density(one.event, one.slots, draws.neutrinos[..., 0])
    assert (exact - draws.log_density[:, 0]).std() < 1e-3
    assert torch.equal(draws.best_of(64), draws.neutrinos[:, exact.argmax()])


def test_nu2_flows_draws_carry_their_own_density():
    read = mh.ReadOptions(truth="auto")
    chunks = iterate_events(mh.sample_path("dilepton"), read, DILEPTON)
    examples = collect(chunks, DILEPTON, JetCuts())[0]
    with torch.random.fork_rng():
        trainer = Trainer(Nu2Flows(), *split(examples, 0.02), Recipe(epochs=1, keep_best="loss"))
    trainer.fit()
    flow, one = (
        trainer.network.requires_grad_(False),
        examples.take(torch.zeros(64, dtype=torch.long)),
    )
    draws = flow.draw(one.event[:, :1], one.slots[..., :1], 64)
    exact = flow.log_density(one.event, one.slots, draws.neutrinos[..., 0])
    # A draw's own figure leaves out the constants of the normal, the scales and the linear maps.
    linear = sum(
        coupling._linear().log_abs_det_jacobian(torch.zeros(6), None) for coupling in flow.couplings
    )
    constant = float(linear) - 3 * np.log(2 * np.pi) - 2 * np.log(60 * 60 * 1.5)
    np.testing.assert_allclose(exact - draws.log_density[:, 0], constant, atol=5e-3)


def test_flow_ignores_jet_order(trainer, examples):
    flipped = replace(examples, slots=examples.slots.flip(1))
    assert torch.allclose(trainer.network.loss(examples), trainer.network.loss(flipped), atol=1e-3)


@pytest.mark.parametrize(
    "make",
    [
        NuFlows,
        lambda: WithoutPhysics(*DEFAULT),
        lambda: WithoutShell(*DEFAULT),
    ],
)
def test_loss_fits_in_a_cuda_graph(make, examples):
    """Meta tensors have no values to branch on, and a constant from the host would be lifted."""
    network, operations = make(), set()
    network.standardise(examples)

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            operations.add(function.__name__.partition(".")[0])
            return function(*args, **(kwargs or {}))

    with Recorder():
        network.loss(examples).mean().backward()
    assert not operations & {"lift_fresh", "_local_scalar_dense", "nonzero"}
    assert (
        network.to("meta").loss(examples.map(lambda x: x.to("meta"))).shape == examples.weight.shape
    )


def test_cartesian_coordinates_invert_and_give_their_jacobian(examples):
    shell = WithoutShell(*DEFAULT).inputs(examples.event, examples.slots).shell
    frame = Cartesian(*(row[:1].double() for row in shell.one_sided().context))

    def encode(point):
        px, py, eta = point.unsqueeze(1)
        return frame.encode(torch.stack((px.hypot(py), eta, py.atan2(px))))

    point = torch.tensor([30.0, -40.0, 1.2], dtype=torch.float64)
    y, log_jacobian = encode(point)
    jacobian = torch.autograd.functional.jacobian(lambda p: encode(p)[0][:, 0], point)
    assert float(log_jacobian) == pytest.approx(float(jacobian.slogdet()[1]))
    assert frame.decode(y)[:2, 0].tolist() == pytest.approx([50, 1.2], abs=1e-4)


def test_lepton_frame_keeps_masses(examples):
    def top_mass(some):
        some = some.map(lambda x: x.double().numpy())
        lepton, jets = Momentum.of(some.named_event(), "lepton_"), Momentum.of(some.named_slots())
        return mass_of(lepton, Momentum.of(some.named_truth()), jets.take(0))

    framed = in_lepton_frame(examples)
    assert (framed.event[1] >= 0).all()
    assert (framed.event[2] == 0).all()
    np.testing.assert_allclose(top_mass(framed), top_mass(examples), rtol=1e-4)
