"""The error that every stored or transmitted format raises."""


class FormatError(ValueError):
    """A message or parameter block is malformed. The text names the cause."""
