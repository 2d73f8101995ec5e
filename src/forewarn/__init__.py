"""Early warnings for factory machines, retrained every night from the plant's own sensor files."""

__version__ = "0.2.0"
CONFIG = "forewarn.yaml"
