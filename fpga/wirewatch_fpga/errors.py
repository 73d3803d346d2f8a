"""The error that building and verifying raise."""


class GatewareError(Exception):
    """A tool failed, or the gateware missed a check. The text says which."""
