"""NumPy's notation over onnxscript's graph builder, so that one formula serves arrays and graphs."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx_ir.passes import common as passes
from onnxscript import GraphBuilder

OPSET = 18
IR_VERSION = 8  # the oldest with that opset, so that older runtimes open the file
FLOAT, UINT8 = ir.DataType.FLOAT, ir.DataType.UINT8

_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "floor_divide": "Div",  # which rounds towards zero
    "remainder": "Mod",
    "matmul": "MatMul",
    "maximum": "Max",
    "absolute": "Abs",
    "sin": "Sin",
    "less": "Less",
    "greater": "Greater",
    "equal": "Equal",
    "bitwise_and": "And",
}


@dataclass(frozen=True, eq=False)
class Value(NDArrayOperatorsMixin):
    """A tensor in a graph. Numbers beside it take its type."""

    graph: "Graph"
    inner: ir.Value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> "Value":
        return self.graph.op(_OPERATORS[ufunc.__name__], *inputs)

    def apply(self, operator: str, *inputs: Any, **attributes: Any) -> "Value":
        return self.graph.op(operator, self, *inputs, **attributes)

    def at_most(self, other: Any) -> "Value":
        return self.apply("Min", other)

    def at_least(self, other: Any) -> "Value":
        return self.apply("Max", other)

    def clip(self, low: Any, high: Any) -> "Value":
        return self.apply("Clip", low, high)

    def round(self) -> "Value":
        return self.apply("Round")

    def float(self) -> "Value":
        return self if self.inner.dtype == FLOAT else self.apply("Cast", to=FLOAT)

    def byte(self) -> "Value":
        return self.apply("Cast", to=UINT8)

    def reshape(self, *shape: int) -> "Value":
        """A 0 keeps that axis's length."""
        return self.apply("Reshape", shape)

    def permute(self, *axes: int) -> "Value":
        return self.apply("Transpose", perm=axes)

    def take(self, index: Any, axis: int = 0) -> "Value":
        return self.apply("Gather", index, axis=axis)

    def top(self, count: int) -> "Value":
        """The largest values along the last axis, in falling order."""
        return self.apply("TopK", [count], results=2)


class Graph:
    """Nodes go into the graph, or into the branch or loop body that is being built."""

    def __init__(self) -> None:
        self.inner = ir.Graph([], [], nodes=[], opset_imports={"": OPSET}, name="resizelab")
        self._builder = GraphBuilder(self.inner)
        self.names = (f"n{number}" for number in count())

    def input(self, name: str, dtype: ir.DataType, shape: Any) -> Value:
        return Value(self, self._builder.input(name, dtype, shape))

    def output(self, name: str, value: Value, shape: Any) -> None:
        output = value.apply("Identity").inner
        output.name, output.shape = name, ir.Shape(shape)
        self.inner.outputs.append(output)

    def append(self, node: ir.Node) -> None:
        self._builder.graph.append(node)

    def take_weights(self, other: ir.Graph) -> list[ir.Value]:
        """Move another graph's constants here, under new names."""
        weights = [other.initializers.pop(name) for name in list(other.initializers)]
        for weight in weights:
            weight.name = f"{next(self.names)}/{weight.name}"
            self.inner.register_initializer(weight)
        return weights

    def finish(self, *more_passes: ir.passes.PassBase) -> onnx.ModelProto:
        model = ir.Model(self.inner, ir_version=IR_VERSION, producer_name="resizelab")
        ir.passes.Sequential(
            *more_passes,
            passes.RemoveUnusedNodesPass(),  # ONNX Runtime would warn of each unused constant
            passes.ClearMetadataAndDocStringPass(),  # stack traces, with this machine's paths
            passes.NameFixPass(),
        )(model)
        proto = ir.to_proto(model)
        del proto.graph.value_info[:]  # two traced modules may give one name to different sizes
        return proto

    def constant(self, values: Any) -> Value:
        """Integers become int64, and the rest float32. A Value stays as it is."""
        if isinstance(values, Value):
            return values
        array = np.asarray(values, np.int64 if np.asarray(values).dtype.kind == "i" else np.float32)
        return Value(self, self._builder.initializer(ir.tensor(array), next(self.names)))

    def op(self, operator: str, *inputs: Any, results: Any = 1, **attributes: Any) -> Value:
        """Of an operator with several `results`, the first."""
        values = (self.constant(each) if isinstance(each, np.ndarray) else each for each in inputs)
        arguments = [each.inner if isinstance(each, Value) else each for each in values]
        names = [next(self.names) for _ in range(results)]
        result = getattr(self._builder.op, operator)(*arguments, _outputs=names, **attributes)
        return Value(self, result if results == 1 else result[0])

    def subgraph(self, function: Callable[..., Value], *arguments: ir.DataType) -> ir.Graph:
        """A branch of an If, or the body of a Scan: a function that gives a float tensor."""

        def trace(op: Any, *inputs: ir.Value) -> ir.Value:
            outer, self._builder = self._builder, op.builder
            result = function(*(Value(self, each) for each in inputs))
            self._builder = outer
            return result.inner

        *inputs, output = (ir.val(next(self.names), dtype) for dtype in (*arguments, FLOAT))
        return self._builder.subgraph(trace, inputs, [output])
