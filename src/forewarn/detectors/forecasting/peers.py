"""The classifiers and samplers that the compressor paper compares, at their libraries' defaults."""

from typing import Any

from imblearn.combine import SMOTETomek
from imblearn.over_sampling import ADASYN, BorderlineSMOTE, KMeansSMOTE
from imblearn.under_sampling import ClusterCentroids, NearMiss, TomekLinks
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from forewarn.models.aldnet import ALDNet
from forewarn.models.uedsm import UEDSM


def classifiers(seed: int) -> dict[str, Any]:
    """Unfitted classifiers, by their names in the table."""
    return {
        "ALDNet": ALDNet(random_state=seed),
        "SVM": SVC(),
        "decision tree": DecisionTreeClassifier(random_state=seed),
        "random forest": RandomForestClassifier(random_state=seed, n_jobs=-1),
        "naive Bayes": GaussianNB(),
        "KNN": KNeighborsClassifier(),
        "XGBoost": XGBClassifier(random_state=seed),
    }


def samplers(seed: int) -> dict[str, Any]:
    """Samplers, by their names in the table."""
    seeded = (UEDSM, ClusterCentroids, SMOTETomek, ADASYN, KMeansSMOTE, BorderlineSMOTE)
    made = [*(sampler(random_state=seed) for sampler in seeded), NearMiss(), TomekLinks()]
    return {type(sampler).__name__: sampler for sampler in made}
