"""A bundle as an MLflow model."""

from pathlib import Path
from typing import Any

BUNDLE = "model.onnx"


def save_model(onnx: bytes, folder: Path) -> None:
    """Write the subfolder `model`, in MLflow's ONNX flavour."""
    import mlflow.onnx
    import numpy as np
    from mlflow.models import ModelSignature
    from mlflow.types import Schema, TensorSpec
    from onnx import helper, load_model_from_string

    def schema(tensors: Any) -> Schema:
        return Schema(
            [
                TensorSpec(
                    np.dtype(helper.tensor_dtype_to_np_dtype(tensor.type.tensor_type.elem_type)),
                    [size.dim_value or -1 for size in tensor.type.tensor_type.shape.dim],
                    tensor.name,
                )
                for tensor in tensors
            ]
        )

    model = load_model_from_string(onnx)
    mlflow.onnx.save_model(
        model,
        str(folder / "model"),
        signature=ModelSignature(schema(model.graph.input), schema(model.graph.output)),
        pip_requirements=["onnxruntime"],
        onnx_execution_providers=["CPUExecutionProvider"],
        save_as_external_data=False,
    )
