"""The kind `anomaly`: departures from a machine's normal running."""
