"""Rewriting a network's graph in an operator set that old runtimes know."""

import math
from collections.abc import Mapping

import onnx
from onnx.helper import get_attribute_value, make_node
from onnx.numpy_helper import to_array

from monster_hep.errors import ModelFileError
from monster_hep.exporting.symbols import Builder, Symbol

OPSET, IR_VERSION = 13, 7
"""Those of ONNX Runtime 1.7, and so of CMSSW 12_0."""

_DROPPED = {"allowzero", "num_outputs", "saturate"}
"""Later attributes that change nothing for a batch of at least one event, cut into equal parts."""


def lowered(graph: onnx.GraphProto) -> Builder:
    """The graph's nodes in ``OPSET``, with the constants that they add."""
    builder, constants = Builder("lowered"), {each.name: each for each in graph.initializer}
    for node in graph.node:
        if (result := _rewritten(builder, node, constants)) is not None:
            builder.rename(result, node.output[0])
            continue
        if not onnx.defs.has(node.op_type, OPSET):
            raise ModelFileError(f"the model's {node.op_type} has no form in opset {OPSET}")
        builder.nodes.append(kept := make_node(node.op_type, node.input, node.output))
        kept.attribute.extend(each for each in node.attribute if each.name not in _DROPPED)
    return builder


def _rewritten(
    graph: Builder, node: onnx.NodeProto, constants: Mapping[str, onnx.TensorProto]
) -> Symbol | None:
    kind, given = node.op_type, {each.name: get_attribute_value(each) for each in node.attribute}
    x, *others = [graph.named(name) for name in node.input] or [graph.named("")]
    if kind.startswith("Reduce") and kind != "ReduceSum":
        axes = {"axes": to_array(constants[others[0].name]).tolist()} if others else {}
        return graph(kind, x, keepdims=given.get("keepdims", 1), **axes)
    if kind == "Shape":
        return graph("Slice", graph("Shape", x), [given.get("start", 0)], [given.get("end", 99)])
    if kind == "Gelu" and given.get("approximate", b"none") == b"none":
        return graph("Mul", 0.5 * x, graph("Erf", x * math.sqrt(0.5)) + 1)
    if kind == "LayerNormalization" and given.get("axis", -1) == -1:
        centred = x - graph("ReduceMean", x, axes=[-1])
        variance = graph("ReduceMean", centred**2, axes=[-1]) + given.get("epsilon", 1e-5)
        return graph("Add", centred / graph("Sqrt", variance) * others[0], others[1])
    return None
