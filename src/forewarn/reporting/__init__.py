"""What people read: the nightly email, the report page, charts and model cards."""
