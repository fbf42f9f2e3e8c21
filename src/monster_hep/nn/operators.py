"""What the exported graph has in place of operators that ONNX Runtime runs a number at a time."""

from collections.abc import Callable
from typing import Any

import torch
from onnxscript import opset20

op: Any = opset20


def _asinh(x: Any) -> Any:
    root = op.Sqrt(op.Add(op.Mul(x, x), 1.0))
    return op.Mul(op.Sign(x), op.Log(op.Add(op.Abs(x), root)))


def _sinh(x: Any) -> Any:
    return op.Mul(op.Sub(growth := op.Exp(x), op.Reciprocal(growth)), 0.5)


def _cosh(x: Any) -> Any:
    return op.Mul(op.Add(growth := op.Exp(x), op.Reciprocal(growth)), 0.5)


def _power(x: Any, exponent: float) -> Any:
    if exponent == 2:
        return op.Mul(x, x)
    return op.Sqrt(x) if exponent == 0.5 else op.Pow(x, float(exponent))


FASTER: dict[Callable[..., Any], Any] = {
    torch.ops.aten.asinh.default: _asinh,
    torch.ops.aten.sinh.default: _sinh,
    torch.ops.aten.cosh.default: _cosh,
    torch.ops.aten.pow.Tensor_Scalar: _power,
}
