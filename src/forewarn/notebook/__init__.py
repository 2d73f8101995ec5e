"""Forewarn from Python: a plant's data and models as DataFrames, and detectors fitted without a plant."""

from forewarn.notebook.fitting import FittedModel, fit
from forewarn.notebook.plant_view import PlantView, open_plant

__all__ = ["FittedModel", "PlantView", "fit", "open_plant"]
