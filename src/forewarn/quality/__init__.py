"""Validation with Great Expectations, by a suite that follows from the config."""

from forewarn.quality.suite import validate

__all__ = ["validate"]
