from installed import prefix  # noqa: F401
