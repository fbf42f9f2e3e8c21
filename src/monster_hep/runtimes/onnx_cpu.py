"""The CPU runtime. It needs no torch."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import onnx
import onnxruntime

from monster_hep.batch import Batch
from monster_hep.errors import DeviceError, ModelFileError
from monster_hep.kinematics import Array
from monster_hep.modelfile import Model

_PLAIN_ATTRIBUTES = {
    getattr(onnx.AttributeProto, kind)
    for kind in ("FLOAT", "FLOATS", "INT", "INTS", "STRING", "TENSOR")
}


def graph_for(model: Model, fold: int, output: str) -> onnx.ModelProto:
    """Return the part of a fold's graph that computes one output.

    ONNX lets a graph name other files, loop and call foreign operators. A model's graph does none
    of these, so one that does is refused.
    """
    try:
        proto = onnx.load_model_from_string(model.graph(fold))
        attributes = [attribute for node in proto.graph.node for attribute in node.attribute]
        tensors = [*proto.graph.initializer, *(attribute.t for attribute in attributes)]
        if (
            proto.functions
            or proto.graph.sparse_initializer
            or any(node.domain for node in proto.graph.node)
            or any(attribute.type not in _PLAIN_ATTRIBUTES for attribute in attributes)
            or any(tensor.external_data or tensor.data_location for tensor in tensors)
        ):
            raise ValueError("it is not a self-contained graph of standard operators")
        return onnx.utils.Extractor(proto).extract_model(["event", "jets"], [output])
    except Exception as error:  # protobuf and onnx share no base class
        raise ModelFileError(f"the model's graph is refused: {error}") from None


class OnnxRuntime:
    """One single-threaded session per fold; without a thread pool it is safe to fork."""

    device = "cpu"
    chunk_size = 16384
    lanes = 1

    def __init__(self, model: Model, output: str) -> None:
        self.batch_size = 1024 if model.info.architecture == "default" else 64
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self.outputs = [output]
        graphs = [graph_for(model, fold, output) for fold in range(model.info.folds)]
        try:
            self.sessions = [
                onnxruntime.InferenceSession(
                    graph.SerializeToString(), options, providers=["CPUExecutionProvider"]
                )
                for graph in graphs
            ]
        except Exception as error:  # ONNX Runtime's errors share no base class either
            raise ModelFileError(f"ONNX Runtime cannot run the model's graph: {error}") from None
        self.rows: int = self.sessions[0].get_outputs()[0].shape[0]

    def lane(self, xp: Any) -> AbstractContextManager[object]:
        if xp is not np:
            raise DeviceError(
                "the arrays are on the GPU: make the reconstructor with device='cuda', "
                "or move them with ak.to_backend(array, 'cpu')"
            )
        return nullcontext()

    def upload(self, batch: Batch) -> Batch:
        return batch

    def run(self, fold: int, event: Array, jets: Array) -> Array:
        return self.sessions[fold].run(self.outputs, {"event": event, "jets": jets})[0]

    def download(self, values: Array, xp: Any) -> Array:
        return np.asarray(values)
