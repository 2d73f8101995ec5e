"""Writing ONNX graphs as ordinary expressions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, compose, helper, load_model_from_string, numpy_helper
from pydantic import BaseModel

from forewarn_edge.runtime import METADATA_KEY

TensorShape = Sequence[int | str]
LOGIT_MARGIN = 1e-7
"""How near a probability may come to 0 or 1 before its logit is taken."""
OPSETS = {"": 20, "ai.onnx.ml": 3}
"""The versions of the operator sets in every graph."""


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
        """A graph that can be extended without changing this one."""
        twin = Graph(None)
        twin._inputs, twin._nodes, twin._constants = list(self._inputs), list(self._nodes), list(self._constants)
        return twin

    def embed(self, onnx: bytes, prefix: str) -> None:
        """Take in an exported graph, with a prefix on its inputs, outputs and all other names."""
        graph = compose.add_prefix(load_model_from_string(onnx), prefix).graph
        self._inputs += graph.input
        self._nodes += graph.node
        self._constants += graph.initializer

    def call(self, onnx: bytes, x: str) -> list[str]:
        """Apply an exported graph with one input to a tensor of this one. Returns the names of its outputs."""
        graph = compose.add_prefix(load_model_from_string(onnx), f"call_{len(self._nodes)}_").graph
        self._nodes += [helper.make_node("Identity", [x], [graph.input[0].name]), *graph.node]
        self._constants += graph.initializer
        return [output.name for output in graph.output]

    def positions(self, name: str) -> str:
        """A further input, of whole numbers."""
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.INT64, ["positions"]))
        return name

    def linear(self, x: str, weight: Any, bias: Any) -> str:
        """A dense layer, with its weight as torch stores it: outputs by inputs."""
        return self.Add(self.MatMul(x, np.transpose(weight)), bias)

    def standardised(self, x: str, mean: Any, scale: Any) -> str:
        """Subtract the mean and divide by the scale. A missing value becomes 0, the mean."""
        return self.Where(self.IsNaN(x), 0.0, self.Div(self.Sub(x, mean), scale))

    def logit(self, probability: str) -> str:
        """The inverse of the sigmoid, kept finite."""
        clipped = self.Clip(probability, LOGIT_MARGIN, 1 - LOGIT_MARGIN)
        return self.Log(self.Div(clipped, self.Sub(1.0, clipped)))

    def moments(self, passes: str, axis: int) -> tuple[str, str]:
        """The mean and the variance along an axis."""
        mean = self.ReduceMean(passes, [axis])
        deviation = self.Sub(passes, mean)
        return self.Squeeze(mean, [axis]), self.ReduceMean(self.Mul(deviation, deviation), [axis], keepdims=0)

    def export(self, outputs: Mapping[str, tuple[str, TensorShape]], metadata: BaseModel | None = None) -> bytes:
        """The ONNX file, with the given tensors and shapes as its outputs, by name."""
        named = [helper.make_node("Identity", [tensor], [name]) for name, (tensor, _) in outputs.items()]
        graph = helper.make_graph(
            [*self._nodes, *named],
            "forewarn",
            self._inputs,
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, (_, shape) in outputs.items()],
            self._constants,
        )
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10, producer_name="forewarn")
        helper.set_model_props(model, {METADATA_KEY: metadata.model_dump_json()} if metadata else {})
        return model.SerializeToString()

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name
