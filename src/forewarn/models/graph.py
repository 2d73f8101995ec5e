"""Writing ONNX graphs as ordinary expressions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

Shape = Sequence[int | str]


class Graph:
    """Each ONNX operator is a method that takes tensors or constants, and returns its output's name.

    >>> from forewarn_edge.runtime import Runtime
    >>> graph = Graph(["rows", 2])
    >>> onnx = graph.export({"sum": (graph.MatMul(graph.inputs, [1.0, 1.0]), ["rows"])})
    >>> Runtime(onnx)(np.float32([[1, 2]]))["sum"].tolist()
    [3.0]
    """

    inputs = "inputs"

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def __getattr__(self, operator: str) -> Callable[..., str]:
        if not operator[0].isupper():
            raise AttributeError(operator)

        def add(*operands: Any, **attributes: Any) -> str:
            output = f"{operator}_{len(self._nodes)}"
            names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
            self._nodes.append(helper.make_node(operator, names, [output], **attributes))
            return output

        return add

    def copy(self) -> "Graph":
        twin = Graph(self._shape)
        twin._nodes, twin._constants = list(self._nodes), list(self._constants)
        return twin

    def linear(self, x: str, weight: Any, bias: Any) -> str:
        """A dense layer, with its weight as torch stores it: outputs by inputs."""
        return self.Add(self.MatMul(x, np.transpose(weight)), bias)

    def standardised(self, x: str, mean: Any, scale: Any) -> str:
        """A missing value becomes the mean."""
        return self.Where(self.IsNaN(x), 0.0, self.Div(self.Sub(x, mean), scale))

    def moments(self, passes: str, axis: int) -> tuple[str, str]:
        """The mean and the variance along an axis."""
        mean = self.ReduceMean(passes, [axis])
        deviation = self.Sub(passes, mean)
        return self.Squeeze(mean, [axis]), self.ReduceMean(self.Mul(deviation, deviation), [axis], keepdims=0)

    def export(self, outputs: Mapping[str, tuple[str, Shape]], metadata: Mapping[str, str] | None = None) -> bytes:
        named = [helper.make_node("Identity", [tensor], [name]) for name, (tensor, _) in outputs.items()]
        graph = helper.make_graph(
            [*self._nodes, *named],
            "forewarn",
            [helper.make_tensor_value_info(self.inputs, TensorProto.FLOAT, self._shape)],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, (_, shape) in outputs.items()],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 3)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10, producer_name="forewarn")
        helper.set_model_props(model, dict(metadata or {}))
        return model.SerializeToString()

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name
