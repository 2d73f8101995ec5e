"""Model versions in MLflow, and Forewarn's own history of which one is released."""
