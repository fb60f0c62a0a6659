"""The built-in training methods."""

COMPONENTS: list[tuple[str, str, str]] = []
