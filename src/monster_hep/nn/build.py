"""Making a network from its settings, and its ONNX graph from a network."""

import copy
import logging
import warnings
from collections.abc import Mapping

import onnx
import torch
from torch import Tensor, nn

from monster_hep.arrays import Array
from monster_hep.density.networks import coordinates_of
from monster_hep.density.seen import TrainedEvents
from monster_hep.errors import InputError, ModelFileError
from monster_hep.model.file import Model, pack
from monster_hep.model.info import ModelInfo
from monster_hep.nn import networks  # noqa: F401  (defines the built-in ones)
from monster_hep.nn.base import NETWORKS, Network
from monster_hep.nn.operators import FASTER

_OPSET = 20
_IR_VERSION = 9


def network_class(info: ModelInfo) -> type[Network]:
    """Return the class of a model's network."""
    coordinates_of(info)  # refuses an unknown one
    return NETWORKS[info.architecture]


def new_network(info: ModelInfo, seed: int = 0) -> Network:
    """Return an untrained network, leaving torch's random state as it was."""
    cls = network_class(info)
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        torch.default_generator.manual_seed(seed)
        network = cls(cls.SHAPE(**info.shape), info.signature).float()
    network.cuts = info.cuts
    return network


def as_state(weights: Mapping[str, Array]) -> dict[str, Tensor]:
    """Turn a model file's arrays into a torch state."""
    return {name: torch.tensor(values) for name, values in weights.items()}


def load_network(model: Model, fold: int = 0) -> Network:
    """Return one of a model's trained networks, ready for inference."""
    try:
        network = new_network(model.info)
        network.load_state_dict(as_state(model.weights(fold)))
    except (RuntimeError, InputError, TypeError) as error:
        raise ModelFileError(f"the model's weights do not fit its settings: {error}") from error
    return network.eval().requires_grad_(False)


class _AllAnswers(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.wanted = (*network.ESTIMATORS, "posterior")

    def forward(self, event: Tensor, jets: Tensor) -> list[Tensor]:
        return self.network.answers(event, jets, self.wanted)


def _graph(network: Network, info: ModelInfo) -> bytes:
    module = _AllAnswers(copy.deepcopy(network).cpu()).eval()
    event = torch.ones(len(info.signature.event_rows), 17)
    jets = torch.ones(len(info.signature.jet_rows), 7, 17)
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)  # it reports each optional package that is not installed
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module,
                (event, jets),
                input_names=["event", "jets"],
                output_names=module.wanted,
                dynamic_shapes=({1: "events"}, {1: "slots", 2: "events"}),
                opset_version=_OPSET,
                custom_translation_table=FASTER,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program is not None
    proto: onnx.ModelProto = program.model_proto
    proto.ir_version = _IR_VERSION
    # The exporter's notes hold stack traces, and so the paths of the machine that trained.
    graph = proto.graph
    for part in (
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        part.ClearField("metadata_props")
    return bytes(proto.SerializeToString())


def build_model(info: ModelInfo, folds: list[Network], trained: TrainedEvents) -> Model:
    """Export each fold's network and pack them into a model."""
    states = [{k: v.cpu().numpy() for k, v in n.state_dict().items()} for n in folds]
    return pack(info, states, [_graph(network, info) for network in folds], trained.tensors())
