"""Forewarn's Airflow DAG. Copy this file into your DAGs folder, and name the plant's folder."""

import os
from pathlib import Path

from forewarn.airflow import nightly_dag

plant = os.environ.get("FOREWARN_PLANT", Path(__file__).parents[1])
training = os.environ.get("FOREWARN_TRAINING_QUEUE")  # a Celery queue, and a pool of the same name
dag = nightly_dag(plant, training_queue=training, training_pool=training)
