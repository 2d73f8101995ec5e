from first_release import old_code  # noqa: F401
