"""What a person can ask for. The command line and the plant page call these functions."""
