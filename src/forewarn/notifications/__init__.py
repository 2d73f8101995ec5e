"""Delivering messages to people."""
