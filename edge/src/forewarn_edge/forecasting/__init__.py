"""Bundles that warn ahead of events."""
