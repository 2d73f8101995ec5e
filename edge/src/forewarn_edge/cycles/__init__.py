"""Bundles that classify machine cycles."""
