"""Detectors that classify machine cycles: the kind `cycle_leak`."""
