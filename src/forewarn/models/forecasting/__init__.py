"""The candidates that forecast events."""
