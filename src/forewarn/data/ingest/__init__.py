"""Finding a machine's files, and reading them as people and historians really write them."""
