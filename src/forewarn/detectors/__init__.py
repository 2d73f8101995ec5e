"""The kinds of detector. Everything that is particular to a kind lives in its package."""
