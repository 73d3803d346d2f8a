"""Who is asking, and whether they may: the dependencies that guard every route."""

import hashlib
import hmac
import threading
import time
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from wirewatch.web.accounts import SESSION_LIFETIME_S, Accounts, Role, User, folded

_bearer = HTTPBearer(auto_error=False, description="An API token, from `wirewatch users token`.")


async def _accounts(request: Request) -> Accounts:
    return request.app.state.accounts


AccountsOfApp = Annotated[Accounts, Depends(_accounts)]


def session_secret(request: Request) -> str:
    return request.cookies.get(_cookie_name(request), "")


def csrf_token(request: Request) -> str:
    """Proof that a request comes from one of our pages. Only the session's holder can know it."""
    return hashlib.sha256(f"csrf {session_secret(request)}".encode()).hexdigest()


def start_session(request: Request, response: Response, name: str) -> None:
    response.set_cookie(
        _cookie_name(request),
        request.app.state.accounts.open_session(name),
        max_age=SESSION_LIFETIME_S,
        httponly=True,
        samesite="lax",
        secure=request.url.scheme == "https",
    )


def end_session(request: Request, response: Response) -> None:
    request.app.state.accounts.close_session(session_secret(request))
    response.delete_cookie(_cookie_name(request))


def _cookie_name(request: Request) -> str:
    # Browsers share cookies between ports, and a demo may run beside the real monitor.
    return f"wirewatch_{request.url.port or 'session'}"


def _viewer(
    request: Request,
    accounts: AccountsOfApp,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
) -> User:
    if bearer:
        user = accounts.user_of("token", bearer.credentials)
    else:
        user = accounts.user_of("session", session_secret(request))
    if user is None:
        problem = "the API token is unknown or revoked" if bearer else "sign in, or send an API token"
        raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})
    if not bearer and request.method != "GET":
        sent = request.headers.get("X-CSRF-Token", "")
        if not hmac.compare_digest(sent.encode(), csrf_token(request).encode()):
            raise HTTPException(403, "the CSRF token is missing or out of date. Reload the page.")
    request.state.user = user
    return user


Viewer = Annotated[User, Depends(_viewer)]


def _needing(role: Role) -> Any:
    async def check(user: Viewer) -> User:
        if not user.may_act_as(role):
            raise HTTPException(
                403, f"only an {role} may do this, and the role of {user.name} is {user.role}"
            )
        return user

    return Depends(check)


Operator = Annotated[User, _needing("operator")]
Administrator = Annotated[User, _needing("administrator")]
SIGNED_IN = Depends(_viewer)


class SignInThrottle:
    """Slows the guessing of passwords, without letting a stranger lock a user out from elsewhere."""

    WINDOW_S = 300
    TRIES_PER_NAME = 5
    TRIES_PER_ADDRESS = 50

    def __init__(self) -> None:
        self._tries: list[tuple[float, str, str]] = []
        self._lock = threading.Lock()

    def admit(self, address: str, name: str) -> None:
        """Count a try, or refuse it. It is counted before it is checked, as tries may come in parallel."""
        now_s = time.monotonic()
        with self._lock:
            self._tries = [each for each in self._tries if each[0] > now_s - self.WINDOW_S]
            names = [each[2] for each in self._tries if each[1] == address]
            if len(names) >= self.TRIES_PER_ADDRESS or names.count(folded(name)) >= self.TRIES_PER_NAME:
                raise HTTPException(429, f"too many wrong passwords. Wait {self.WINDOW_S // 60} minutes.")
            self._tries.append((now_s, address, folded(name)))

    def reset(self, address: str, name: str) -> None:
        with self._lock:
            self._tries = [each for each in self._tries if each[1:] != (address, folded(name))]
