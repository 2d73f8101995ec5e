"""Everything that both the plant and the machine compute, so that what is judged at night is what runs."""

__version__ = "0.2.0"
