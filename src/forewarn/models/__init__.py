"""The ways to learn a model: arrays in, an ONNX graph out.

`UEDSM` is an imbalanced-learn sampler and `ALDNet` a scikit-learn classifier; both work on their own.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from forewarn.models.aldnet import ALDNet
    from forewarn.models.uedsm import UEDSM

__all__ = ["UEDSM", "ALDNet"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that a step which needs neither does not wait for torch."""
    if name in __all__:
        return getattr(import_module(f"{__name__}.{name.lower()}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
