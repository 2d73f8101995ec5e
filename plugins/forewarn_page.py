"""Forewarn's plant page. Copy this file into Airflow's plugins folder, and name the plant's folder."""

import os
from pathlib import Path

from forewarn.airflow import plant_page

Forewarn = plant_page(os.environ.get("FOREWARN_PLANT", Path(__file__).parents[1]))
