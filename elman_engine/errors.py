"""The errors that the engine raises on purpose. Their messages are written for the user."""


class InvalidInput(ValueError):
    """Data, settings or a weight file that the engine cannot use."""


class Diverged(ArithmeticError):
    """Training produced numbers that are not finite, and could not recover."""
