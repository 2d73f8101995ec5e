"""Detectors that warn ahead of events: the kinds `blow_off` and `fault_codes`."""
