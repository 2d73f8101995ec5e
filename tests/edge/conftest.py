from devices import agent, broker  # noqa: F401
