"""The agent on the device: it pulls releases, scores readings, and warns."""
