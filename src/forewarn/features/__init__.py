"""Which sensors a model reads, and which features of them."""
