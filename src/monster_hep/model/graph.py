"""A model's ONNX graph: checked, and cut down to the outputs that are wanted."""

from collections.abc import Sequence
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

from monster_hep.errors import ModelFileError
from monster_hep.model.file import Model

_PLAIN_ATTRIBUTES = ("FLOAT", "FLOATS", "INT", "INTS", "STRING", "TENSOR")


@cache
def _messages() -> Any:
    """ONNX's protobuf classes alone: the whole package takes longer to import than all else."""
    package: Any = find_spec("onnx")
    spec: Any = PathFinder.find_spec("onnx.onnx_ml_pb2", package.submodule_search_locations)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def graph_for(model: Model, fold: int, outputs: Sequence[str]) -> Any:
    """Return, as a ``ModelProto``, the part of a fold's graph that computes some outputs.

    ONNX lets a graph name other files, loop and call foreign operators. A model's graph does none
    of these, so one that does is refused.
    """
    messages = _messages()
    plain = {getattr(messages.AttributeProto, kind) for kind in _PLAIN_ATTRIBUTES}
    try:
        proto = messages.ModelProto.FromString(model.graph(fold))
    except Exception as error:  # protobuf's own error would need its import
        raise ModelFileError(f"the model's graph is damaged: {error}") from None
    graph = proto.graph
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    tensors = [*graph.initializer, *(attribute.t for attribute in attributes)]
    if (
        proto.functions
        or proto.training_info
        or graph.sparse_initializer
        or any(node.domain for node in graph.node)
        or any(attribute.type not in plain for attribute in attributes)
        or any(tensor.external_data or tensor.data_location for tensor in tensors)
        or not {output.name for output in graph.output}.issuperset(outputs)
    ):
        raise ModelFileError("the model's graph is refused: it is not self-contained and standard")
    needed = set(outputs)
    _keep(graph.output, needed)
    for place in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[place].output):
            del graph.node[place]
        else:
            needed.update(graph.node[place].input)
    _keep(graph.initializer, needed)
    _keep(graph.value_info, needed)
    return proto


def _keep(parts: Any, names: set[str]) -> None:
    for place in reversed(range(len(parts))):
        if parts[place].name not in names:
            del parts[place]
