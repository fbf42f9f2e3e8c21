"""Building an ONNX graph by arithmetic, so that formulas written for arrays serve there too."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_node
from onnx.numpy_helper import from_array

_LOGICAL = {"And", "Or", "Not", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"}


@dataclass
class Builder:
    """Collects nodes and constants, under names that start with ``prefix``."""

    prefix: str
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[onnx.TensorProto] = field(default_factory=list)
    _numbers: "count[int]" = field(default_factory=count)

    def _name(self) -> str:
        return f"{self.prefix}_{next(self._numbers)}"

    def named(self, name: str) -> "Symbol":
        """A tensor that the graph has already."""
        return Symbol(self, name)

    def _input(self, value: Any) -> str:
        if isinstance(value, Symbol):
            return value.name
        # A list holds sizes or indices; any other constant is float32.
        array = np.asarray(value, np.int64 if isinstance(value, list) else np.float32)
        self.constants.append(from_array(array, self._name()))
        return str(self.constants[-1].name)

    def several(
        self, operator: str, outputs: int, *inputs: Any, **attributes: Any
    ) -> list["Symbol"]:
        """Add a node. An input that is None is left out."""
        given = ["" if value is None else self._input(value) for value in inputs]
        names = [self._name() for _ in range(outputs)]
        self.nodes.append(make_node(operator, given, names, **attributes))
        return [Symbol(self, name, operator in _LOGICAL) for name in names]

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> "Symbol":
        """Add a node of one output."""
        return self.several(operator, 1, *inputs, **attributes)[0]

    def rename(self, value: "Symbol", name: str) -> None:
        """Make a tensor known by a name."""
        self.nodes.append(make_node("Identity", [value.name], [name]))


def _binary(operator: str) -> Any:
    def method(self: "Symbol", other: Any) -> "Symbol":
        if operator in ("And", "Or"):
            return self.graph(operator, self, other)
        return self.graph(
            operator, self.float(), other.float() if isinstance(other, Symbol) else other
        )

    return method


@dataclass(frozen=True)
class Symbol:
    """A tensor of floats, or of truth values, with some of an array's operators."""

    graph: Builder
    name: str
    is_logical: bool = False

    __add__ = __radd__ = _binary("Add")
    __mul__ = __rmul__ = _binary("Mul")
    __sub__, __truediv__ = _binary("Sub"), _binary("Div")
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")
    __and__, __or__, equals = _binary("And"), _binary("Or"), _binary("Equal")

    def __pow__(self, power: Any) -> "Symbol":
        return self.graph("Mul", self, self) if power == 2 else self.graph("Pow", self, power)

    def __abs__(self) -> "Symbol":
        return self.graph("Abs", self)

    def __invert__(self) -> "Symbol":
        return self.graph("Not", self)

    def cast(self, kind: int) -> "Symbol":
        return self.graph("Cast", self, to=kind)

    def float(self) -> "Symbol":
        return self.cast(onnx.TensorProto.FLOAT) if self.is_logical else self

    def round(self) -> "Symbol":
        return self.graph("Round", self)

    def clip(self, low: Any, high: Any = None) -> "Symbol":
        return self.graph("Clip", self, low, high)

    def all(self) -> "Symbol":
        """Along the first axis, which goes."""
        least = self.graph("ReduceMin", self.float(), axes=[0], keepdims=0)
        return self.graph("Greater", least, 0)

    def where(self, chosen: Any, otherwise: Any) -> "Symbol":
        return self.graph("Where", self, chosen, otherwise)

    def rows(self, size: int) -> list["Symbol"]:
        """Along the first axis, which goes."""
        parts = self.graph.several("Split", size, self, axis=0)
        return [self.graph("Squeeze", part, [0]) for part in parts]


def stack(rows: list[Symbol], axis: int = 0) -> Symbol:
    """Join along a new axis."""
    graph = rows[0].graph
    return graph("Concat", *(graph("Unsqueeze", row.float(), [axis]) for row in rows), axis=axis)
