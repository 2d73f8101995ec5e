"""`forewarn.yaml`: its keys, their defaults, and how it is read."""

from forewarn.config.detectors import Detector
from forewarn.config.loading import load_config
from forewarn.config.machines import EventLog, Machine, Sensor, Source
from forewarn.config.models import ModelSpec, machine_of
from forewarn.config.notifications import Email
from forewarn.config.root import Config
from forewarn_edge.cleaning import code_key, name_key

__all__ = [
    "Config",
    "Detector",
    "Email",
    "EventLog",
    "Machine",
    "ModelSpec",
    "Sensor",
    "Source",
    "code_key",
    "load_config",
    "machine_of",
    "name_key",
]
