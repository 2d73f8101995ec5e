"""The label rules: arrays in, arrays out."""

from forewarn.labels.blow_off import blow_off, blow_off_labels
from forewarn.labels.fault_codes import Episodes, episodes_of, fault_codes

__all__ = ["Episodes", "blow_off", "blow_off_labels", "episodes_of", "fault_codes"]
