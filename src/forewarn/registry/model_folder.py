"""A bundle as an MLflow model that works without Forewarn, and without pickle."""

import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import forewarn_edge
from forewarn.hashing import short_hash
from forewarn_edge.kinds import BUILT_IN

BUNDLE = "model.onnx"
_REQUIREMENTS = ("mlflow", "numpy", "onnxruntime", "pandas", "pydantic")
_FOR_DEVICES_ONLY = ("agent", "__main__.py", "broker.py", "manifest.py")
_EXAMPLE_ROWS = 3


def save_model(onnx: bytes, folder: Path) -> None:
    """Write the subfolder `model`. A built-in kind gets MLflow's `python_function` flavour, and the code for it."""
    import mlflow.pyfunc
    from mlflow.models import Model

    from forewarn.registry.pyfunc import TableModel

    folder, model, scorer = folder / "model", Model(), TableModel(onnx)
    files = {BUNDLE: onnx, "requirements.txt": "".join(f"{name}=={version(name)}\n" for name in _REQUIREMENTS).encode()}
    model.add_flavor("onnx", data=BUNDLE, onnx_version=version("onnx"), providers=["CPUExecutionProvider"])
    if scorer.bundle.metadata.kind in BUILT_IN:
        package, code = _scoring_code()
        files |= {f"code/{package}/{name}": text.encode() for name, text in code.items()}
        files |= {"python_env.yaml": _python_env(), "input_example.json": _describe(model, scorer)}
        mlflow.pyfunc.add_to_model(model, f"{package}.pyfunc", data=BUNDLE, code="code", python_env="python_env.yaml")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    model.save(folder / "MLmodel")


def can_score_tables(folder: Path) -> bool:
    """Whether `save_model` gave the model in a folder its scoring code."""
    return (folder / "model" / "code").is_dir()


@cache
def _scoring_code() -> tuple[str, dict[str, str]]:
    """The scoring part of the edge package, under a name of its own so that it hides no other copy."""
    root = Path(forewarn_edge.__file__).parent
    paths = {path.relative_to(root): path for path in sorted(root.rglob("*.py"))}
    paths[Path("pyfunc.py")] = Path(__file__).with_name("pyfunc.py")
    code = {
        name.as_posix(): path.read_text("utf-8")
        for name, path in paths.items()
        if name.parts[0] not in _FOR_DEVICES_ONLY
    }
    package = f"forewarn_scoring_{short_hash(code)[:8]}"
    return package, {name: text.replace(root.name, package) for name, text in code.items()}


def _python_env() -> bytes:
    python = platform.python_version()
    return f"python: {python}\nbuild_dependencies: [pip]\ndependencies: [-r requirements.txt]\n".encode()


def _describe(model: Any, scorer: Any) -> bytes:
    """Give the model its signature, and return its input example."""
    import pandas as pd
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema
    from mlflow.types.schema import AnyType

    metadata = scorer.bundle.metadata
    every, usual = metadata.input_schema.every, metadata.self_test.inputs
    times = pd.to_datetime([every * (step + 1) for step in range(_EXAMPLE_ROWS)], unit="ns", utc=True)
    values = {name: next((value for value in usual.get(name, []) if value), 0.0) for name in scorer.bundle.columns}
    example = pd.DataFrame({"timestamp": [time.isoformat() for time in times], **values})
    types = {"M": "datetime", "f": "float", "i": "integer"}
    outputs: list[Any] = [
        ColSpec(types.get(dtype.kind, "string"), name) for name, dtype in scorer.predict(example).dtypes.items()
    ]
    # MLflow would refuse a time with a zone as `datetime`, and a column of whole numbers as `double`.
    model.signature = ModelSignature(Schema([ColSpec(AnyType(), name) for name in example]), Schema(outputs))
    model.saved_input_example_info = {
        "artifact_path": "input_example.json",
        "type": "dataframe",
        "pandas_orient": "split",
    }
    return example.to_json(orient="split", index=False).encode()
