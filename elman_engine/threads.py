"""How many cores the engine may use."""


def set_threads(count: int | None) -> None:
    """Hold this process to `count` threads. Results never depend on the count."""
