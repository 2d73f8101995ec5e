"""Validation with Great Expectations, by a suite that follows from the config."""

from forewarn.data.quality.suite import validate

__all__ = ["validate"]
