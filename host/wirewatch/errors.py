"""Errors meant for the user. The command line prints them without a traceback.

WirewatchError
  InputError    a file, message, option or request is wrong
  SetupError    a tool, service or board is missing or refuses to work
"""


class WirewatchError(Exception):
    """Base of every error whose text tells the user what went wrong."""


class InputError(WirewatchError):
    """A file, message, option or request is wrong."""


class SetupError(WirewatchError):
    """A tool, service or board is missing or refuses to work."""
