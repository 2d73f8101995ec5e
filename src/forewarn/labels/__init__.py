"""The label rules: arrays in, arrays out."""

from forewarn.labels.blow_off import blow_off, blow_off_labels
from forewarn.labels.fault_codes import Intervals, fault_codes, intervals_of

__all__ = ["Intervals", "blow_off", "blow_off_labels", "fault_codes", "intervals_of"]
