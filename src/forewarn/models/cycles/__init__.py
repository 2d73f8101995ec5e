"""The candidates that classify cycles."""
