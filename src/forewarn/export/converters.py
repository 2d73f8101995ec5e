"""Other libraries' models as ONNX, through skl2onnx, onnxmltools and torch. Each is imported when it is needed."""

import logging
import warnings
from functools import cache
from typing import Any

import numpy as np

from forewarn.export.onnx_builder import OPSETS, Graph

_LAST_COLUMN = slice(-1, 2)
"""Of one column or two."""


def sklearn_to_onnx(classifier: Any, features: int, *, raw_scores: bool = False) -> bytes:
    """A fitted classifier or pipeline, as a graph with a score for each class or, of two, for the second only.

    The scores are those of `predict_proba`, or of `decision_function` if there is none or with `raw_scores`.
    """
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import FloatTensorType
    from sklearn.pipeline import Pipeline
    from sklearn.svm import SVC, LinearSVC, NuSVC

    _register_xgboost()
    # Most converters give their scores as a list of dicts, unless told not to. That of LinearSVC has no such option.
    last = classifier[-1] if isinstance(classifier, Pipeline) else classifier
    options = {} if isinstance(last, LinearSVC) else {"zipmap": False}
    if raw_scores:
        options["raw_scores"] = True
    inputs = [(Graph.inputs, FloatTensorType([None, features]))]
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # it reads deprecated attributes
        model = convert_sklearn(classifier, "classifier", inputs, target_opset=OPSETS, options={id(last): options})
    if len(last.classes_) > 2:
        return _only_scores(model, features, columns=slice(0, len(last.classes_)))
    # A kernel SVM's decision function comes out in the first column, and its negative in the second.
    is_reversed = isinstance(last, SVC | NuSVC) and not hasattr(last, "predict_proba")
    return _only_scores(model, features, columns=slice(0, 1) if is_reversed else _LAST_COLUMN)


def outlier_detector_to_onnx(detector: Any, features: int) -> bytes:
    """A fitted outlier detector or pipeline, as a graph with one column: its `decision_function`."""
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import FloatTensorType

    inputs = [(Graph.inputs, FloatTensorType([None, features]))]
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return _only_scores(convert_sklearn(detector, "detector", inputs, target_opset=OPSETS), features, slice(0, 1))


def class_logits(graph: Graph, classifier: bytes, x: str, classes: int) -> str:
    """Apply a converted classifier with raw scores to a tensor. Of two classes, the first gets a score of zero."""
    (scores,) = graph.call(classifier, x)
    return graph.Mul(scores, [0.0, 1.0]) if classes == 2 else scores


def booster_to_onnx(booster: Any) -> bytes:
    """An XGBoost booster for two classes, as a graph with one column: the probability of the second."""
    from onnxmltools import convert_xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    inputs = [(Graph.inputs, FloatTensorType([None, booster.num_features()]))]
    return _only_scores(convert_xgboost(booster, "booster", inputs), booster.num_features(), _LAST_COLUMN)


def torch_to_onnx(module: Any, features: int) -> bytes:
    """A PyTorch module that takes a matrix of rows by features."""
    import torch

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the optional packages that are absent
    example = torch.from_numpy(np.zeros((2, features), np.float32))  # with one row, the row count would be fixed
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module, (example,), dynamic_shapes=({0: "rows"},), opset_version=OPSETS[""], verbose=False
        )
    assert program is not None
    return program.model_proto.SerializeToString()


def _only_scores(model: Any, features: int, columns: slice) -> bytes:
    """A converted classifier without its first output, the class, and with only some columns of its scores."""
    graph = Graph(["rows", features])
    _, scores = graph.call(model.SerializeToString(), graph.inputs)
    return graph.export({"scores": (graph.Slice(scores, [columns.start], [columns.stop], [1]), ["rows", "columns"])})


@cache
def _register_xgboost() -> None:
    """Teach skl2onnx XGBoost's classifier, alone or in a pipeline, in the way that its manual describes."""
    from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
    from skl2onnx import update_registered_converter
    from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes as output_shapes
    from xgboost import XGBClassifier

    options = {"nocl": [True, False], "zipmap": [True, False, "columns"]}
    update_registered_converter(XGBClassifier, "XGBoostXGBClassifier", output_shapes, convert_xgboost, options=options)
