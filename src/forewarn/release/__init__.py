"""Publishing the champions as signed static files, for edge devices to pull."""
