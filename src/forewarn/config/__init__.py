"""`forewarn.yaml`: its keys, their defaults, and how it is read."""

from forewarn.config.detectors import BlowOff, CycleLeak, Detector, FaultCodes, Forecaster
from forewarn.config.loading import load_config
from forewarn.config.machines import EventLog, Machine, Sensor, Source
from forewarn.config.root import Config, Email, ModelSpec
from forewarn.config.values import code_key
from forewarn_edge.card import name_key

__all__ = [
    "BlowOff",
    "Config",
    "CycleLeak",
    "Detector",
    "Email",
    "EventLog",
    "FaultCodes",
    "Forecaster",
    "Machine",
    "ModelSpec",
    "Sensor",
    "Source",
    "code_key",
    "load_config",
    "name_key",
]
