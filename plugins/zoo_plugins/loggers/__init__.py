"""The built-in loggers."""

COMPONENTS: list[tuple[str, str, str]] = []
