"""Whether a machine's last day is like its past, by thresholds that its own past sets."""
