"""UEDSM, the compressor paper's sampler."""

from collections import Counter
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from imblearn.base import BaseSampler
from imblearn.over_sampling import SMOTE
from numpy.typing import NDArray
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state

from forewarn.models.sklearn_internals import Interval

_CLUSTERED_ROWS = 20_000


class UEDSM(BaseSampler):
    """Thin out the most ordinary rows of the majority class, then balance the classes with SMOTE.

    k-means splits the standardised rows in two. The cluster whose centre lies closest to the majority
    class's, in the first two principal components, is the ordinary one. From "Early detection of air
    leakage in IoT-connected compressors using enhanced data sampling with deep learning".

    Parameters
    ----------
    p : float, default=0.75
        The share to drop of the rows that are in both the majority class and the ordinary cluster.
    k_neighbors : int, default=5
        For SMOTE. Fewer are used if a class is too small.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    similarity_ : ndarray of shape (2,)
        Each cluster's similarity score, 1 / (1 + distance to the majority class's centre).
    dropped_indices_ : ndarray
        The rows that were dropped. The others come first in the result, unchanged and in order.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(1000, weights=[0.95], flip_y=0, random_state=0)
    >>> _, balanced = UEDSM(random_state=0).fit_resample(X, y)
    >>> normal, leaking = np.bincount(balanced).tolist()
    >>> normal == leaking < 950
    True
    """

    _sampling_type = "bypass"
    sampling_strategy = "auto"
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "p": [Interval(Real, 0, 1, closed="left")],
        "k_neighbors": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(self, *, p: float = 0.75, k_neighbors: int = 5, random_state: Any = None) -> None:
        self.p = p
        self.k_neighbors = k_neighbors
        self.random_state = random_state

    def _fit_resample(self, X: Any, y: NDArray[Any]) -> tuple[Any, NDArray[Any]]:
        if sparse.issparse(X):  # standardising would fill it anyway
            dense, labels = self._fit_resample(X.toarray(), y)
            return type(X)(dense), labels
        random = check_random_state(self.random_state)
        scaler = StandardScaler()
        standard = scaler.fit_transform(X)
        classes, counts = np.unique(y, return_counts=True)
        overlap = self._overlap(standard, y == classes[counts.argmax()], random)
        self.dropped_indices_ = np.sort(random.permutation(overlap)[: int(self.p * len(overlap))])
        kept = np.delete(np.arange(len(y)), self.dropped_indices_)
        made, made_y = self._synthesise(standard[kept], y[kept], random)
        return np.vstack([X[kept], made * scaler.scale_ + scaler.mean_], dtype=standard.dtype), np.append(
            y[kept], made_y
        )

    def _overlap(self, standard: NDArray[Any], majority: NDArray[np.bool_], random: Any) -> NDArray[np.intp]:
        """Equations 9 and 10. Two centres and two components are settled long before 20,000 rows."""
        sample = standard[random.permutation(len(standard))[:_CLUSTERED_ROWS]]
        clusters = KMeans(2, n_init=1, random_state=random).fit(sample)
        plane = PCA(min(2, *sample.shape), svd_solver="covariance_eigh").fit(sample)
        offsets = plane.transform(clusters.cluster_centers_) - plane.transform([standard[majority].mean(axis=0)])
        self.similarity_ = 1 / (1 + np.linalg.norm(offsets, axis=1))
        return np.flatnonzero(majority & (clusters.predict(standard) == self.similarity_.argmax()))

    def _synthesise(self, standard: NDArray[Any], y: NDArray[Any], random: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        smallest = min(Counter(y.tolist()).values())
        if smallest < 2:
            raise ValueError("Each class needs two rows for SMOTE to draw between; one has 1 sample.")
        neighbours = NearestNeighbors(n_neighbors=min(self.k_neighbors + 1, smallest), algorithm="brute")
        both, both_y = SMOTE(k_neighbors=neighbours, random_state=random).fit_resample(standard, y)
        return both[len(y) :], both_y[len(y) :]
