"""Judging models in the plant's own units: arrays in, figures out."""
