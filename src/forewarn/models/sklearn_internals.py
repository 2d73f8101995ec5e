"""The private names of scikit-learn that Forewarn uses, to check parameters as its own estimators do."""

from sklearn.base import _fit_context as fit_context
from sklearn.utils._param_validation import Interval

__all__ = ["Interval", "fit_context"]
