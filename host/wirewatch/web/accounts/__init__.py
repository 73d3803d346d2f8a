"""Users and what proves who they are: passwords, sessions, API tokens and one-time links.

They have a file of their own, so that people can still sign in and be told when the main database is down.
Only hashes are stored. Lifetimes run on the wall clock, since the monitor's own may be simulated.
"""

from wirewatch.web.accounts.passwords import MIN_PASSWORD_LENGTH
from wirewatch.web.accounts.store import (
    ACCOUNTS_FILE,
    LINK_LIFETIME_S,
    SESSION_LIFETIME_S,
    USED_LINK_MESSAGE,
    Accounts,
)
from wirewatch.web.accounts.users import Role, Token, User, folded

__all__ = [
    "ACCOUNTS_FILE",
    "LINK_LIFETIME_S",
    "MIN_PASSWORD_LENGTH",
    "SESSION_LIFETIME_S",
    "USED_LINK_MESSAGE",
    "Accounts",
    "Role",
    "Token",
    "User",
    "folded",
]
