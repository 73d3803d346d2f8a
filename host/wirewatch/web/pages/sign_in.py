"""The pages that need no session: signing in, and the one-time links."""

import re

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from wirewatch.errors import InputError
from wirewatch.web.access import AccountsOfApp, session_secret, start_session
from wirewatch.web.accounts import USED_LINK_MESSAGE
from wirewatch.web.pages.frame import render

router = APIRouter()

# A path on this site. Browsers would read "//host" and "/\host" as another site.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/sign-in")
def sign_in(request: Request, accounts: AccountsOfApp, then: str = "/") -> Response:
    has_begun = any(user.has_password for user in accounts.users())
    note = None if has_begun else "To begin, open the link that the monitor printed as it started"
    return _sign_in_form(request, note, then if _LOCAL_PATH.fullmatch(then) else "/")


@router.get("/welcome/{secret}")
def welcome(request: Request, accounts: AccountsOfApp, secret: str) -> Response:
    response = RedirectResponse("/", 303)
    try:
        start_session(request, response, accounts.redeem_sign_in(secret))
    except InputError as error:
        if not accounts.user_of("session", session_secret(request)):
            return _sign_in_form(request, str(error), status=410)
    return response


@router.get("/invitation/{secret}")
def invitation(request: Request, accounts: AccountsOfApp, secret: str) -> Response:
    invited = accounts.user_of("invitation", secret)
    if invited is None:
        return _sign_in_form(request, USED_LINK_MESSAGE, status=410)
    form = {"heading": "Choose a password", "call": "invitation", "then": "/"}
    return render(request, "sign_in.html", link=secret, invited=invited, form=form)


@router.get("/first-operator/{secret}")
def first_operator(request: Request, accounts: AccountsOfApp, secret: str) -> Response:
    if accounts.has_administrator():
        return _sign_in_form(request, USED_LINK_MESSAGE, status=410)
    form = {"heading": "Welcome to Wirewatch", "call": "first-operator", "then": "/"}
    note = "Create the first administrator. You can add your colleagues afterwards"
    return render(request, "sign_in.html", link=secret, note=note, form=form)


def _sign_in_form(request: Request, note: str | None, then: str = "/", status: int = 200) -> Response:
    form = {"heading": "Sign in", "call": "session", "then": then}
    return render(request, "sign_in.html", status=status, note=note, form=form)
