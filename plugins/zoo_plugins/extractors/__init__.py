"""The built-in extractors."""

COMPONENTS: list[tuple[str, str, str]] = []
