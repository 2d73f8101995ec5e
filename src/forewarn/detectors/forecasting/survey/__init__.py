"""Finding out which of a machine's alarm codes can be foreseen, and how far ahead."""
