"""Writing ONNX graphs as ordinary expressions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, compose, helper, load_model_from_string, numpy_helper
from pydantic import BaseModel

from forewarn_edge.runtime import METADATA_KEY

TensorShape = Sequence[int | str]


class Graph:
    """Each ONNX operator is a method that takes tensors or constants, and returns its first output's name.

    >>> from forewarn_edge.runtime import Runtime
    >>> graph = Graph(["rows", 2])
    >>> onnx = graph.export({"sum": (graph.MatMul(graph.inputs, [1.0, 1.0]), ["rows"])})
    >>> Runtime(onnx)(np.float32([[1, 2]]))["sum"].tolist()
    [3.0]
    """

    inputs = "inputs"

    def __init__(self, shape: TensorShape | None) -> None:
        """Without a shape, the graph gets its inputs from the graphs that it embeds."""
        self._inputs = [helper.make_tensor_value_info(self.inputs, TensorProto.FLOAT, shape)] if shape else []
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def __getattr__(self, operator: str) -> Callable[..., str]:
        if not operator[0].isupper():
            raise AttributeError(operator)

        def add(*operands: Any, outputs: int = 1, **attributes: Any) -> str:
            output = f"{operator}_{len(self._nodes)}"
            names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
            self._nodes.append(
                helper.make_node(operator, names, [output + "_" * more for more in range(outputs)], **attributes)
            )
            return output

        return add

    def copy(self) -> "Graph":
        twin = Graph(None)
        twin._inputs, twin._nodes, twin._constants = list(self._inputs), list(self._nodes), list(self._constants)
        return twin

    def embed(self, onnx: bytes, prefix: str) -> None:
        """Take in an exported graph, with a prefix on its inputs, outputs and all other names."""
        graph = compose.add_prefix(load_model_from_string(onnx), prefix).graph
        self._inputs += graph.input
        self._nodes += graph.node
        self._constants += graph.initializer

    def positions(self, name: str) -> str:
        """A further input, of whole numbers."""
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.INT64, ["positions"]))
        return name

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

    def export(self, outputs: Mapping[str, tuple[str, TensorShape]], metadata: BaseModel | None = None) -> bytes:
        named = [helper.make_node("Identity", [tensor], [name]) for name, (tensor, _) in outputs.items()]
        graph = helper.make_graph(
            [*self._nodes, *named],
            "forewarn",
            self._inputs,
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, (_, shape) in outputs.items()],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 3)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10, producer_name="forewarn")
        helper.set_model_props(model, {METADATA_KEY: metadata.model_dump_json()} if metadata else {})
        return model.SerializeToString()

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name
