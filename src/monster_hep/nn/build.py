"""Making a network from its settings, and its ONNX graph from a network."""

import copy
import logging
import warnings
from collections.abc import Mapping

import onnx
import torch
from torch import Tensor, nn

from monster_hep.batch import EVENT_ROWS, JET_ROWS
from monster_hep.errors import ModelFileError
from monster_hep.kinematics import Array
from monster_hep.modelfile import Model, ModelInfo, pack
from monster_hep.nn.base import Network
from monster_hep.nn.default import DefaultNetwork
from monster_hep.nn.paper import PaperNetwork

NETWORKS: dict[str, type[Network]] = {"default": DefaultNetwork, "paper": PaperNetwork}
_OPSET = 20
_IR_VERSION = 9


def new_network(info: ModelInfo, seed: int = 0) -> Network:
    """Return an untrained network, leaving torch's random state as it was."""
    extras = len(info.jet_extras), len(info.event_extras)
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        torch.default_generator.manual_seed(seed)
        return NETWORKS[info.architecture](info.shape, *extras).float()


def as_state(weights: Mapping[str, Array]) -> dict[str, Tensor]:
    """Turn a model file's arrays into a torch state."""
    return {name: torch.tensor(values) for name, values in weights.items()}


def load_network(model: Model, fold: int = 0) -> Network:
    """Return one of a model's trained networks, ready for inference."""
    network = new_network(model.info)
    try:
        network.load_state_dict(as_state(model.weights(fold)))
    except RuntimeError as error:
        raise ModelFileError("the model's weights do not fit its settings") from error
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
    event = torch.ones(len(EVENT_ROWS) + len(info.event_extras), 17)
    jets = torch.ones(len(JET_ROWS) + len(info.jet_extras), 7, 17)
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


def build_model(info: ModelInfo, networks: list[Network]) -> Model:
    """Export each fold's network and pack them into a model."""
    states = [{k: v.cpu().numpy() for k, v in n.state_dict().items()} for n in networks]
    return pack(info, states, [_graph(network, info) for network in networks])
