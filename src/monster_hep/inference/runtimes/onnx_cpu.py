"""The CPU runtime. It needs no torch."""

import onnxruntime

from monster_hep.arrays import Array
from monster_hep.errors import ModelFileError
from monster_hep.inference.runtimes.host import HostRuntime
from monster_hep.model.file import Model
from monster_hep.model.graph import graph_for


class OnnxRuntime(HostRuntime):
    """One single-threaded session per fold; without a thread pool it is safe to fork."""

    def __init__(self, model: Model, outputs: tuple[str, ...]) -> None:
        self.batch_size = model.info.cache_events
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self.outputs = list(outputs)
        graphs = [graph_for(model, fold, outputs) for fold in range(model.info.folds)]
        try:
            self.sessions = [
                onnxruntime.InferenceSession(
                    graph.SerializeToString(), options, providers=["CPUExecutionProvider"]
                )
                for graph in graphs
            ]
        except Exception as error:  # ONNX Runtime's errors share no base class either
            raise ModelFileError(f"ONNX Runtime cannot run the model's graph: {error}") from None
        self.rows = {output.name: output.shape[0] for output in self.sessions[0].get_outputs()}

    def run(self, fold: int, event: Array, jets: Array) -> list[Array]:
        return list(self.sessions[fold].run(self.outputs, {"event": event, "jets": jets}))
