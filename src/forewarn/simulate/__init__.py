"""Simulated machines, for the demo and the tests. Nothing here was measured on a real one."""
