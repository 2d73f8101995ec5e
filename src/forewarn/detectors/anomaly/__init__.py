"""The kind `anomaly`: it learns a machine's normal running, and warns of departures from it."""
