"""Learning what is normal for a machine, without labels."""
