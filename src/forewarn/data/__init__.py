"""A machine's data: reading its files, checking them, and storing the result."""
