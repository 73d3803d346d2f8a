"""Sessions, users and API tokens."""

from datetime import datetime

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, Field

from wirewatch.errors import InputError
from wirewatch.monitor.store.records import NotFoundError
from wirewatch.web.access import AccountsOfApp, Administrator, Viewer, end_session, start_session
from wirewatch.web.accounts import Accounts, Role, User
from wirewatch.web.api.schemas import Answer, Body, MessageAnswer, Words

router = APIRouter(tags=["Users"])
# What the sign-in pages call, before there is a session. Programs use tokens instead.
public_router = APIRouter(include_in_schema=False)


class PasswordBody(Body):
    password: str = Field(max_length=1000)


class SignInBody(PasswordBody):
    name: Words


class InvitedPasswordBody(PasswordBody):
    link: Words


class FirstOperator(SignInBody, InvitedPasswordBody):
    pass


class PasswordChange(PasswordBody):
    current: str = Field("", max_length=1000, description="Needed if you already have a password.")


class RoleChange(Body):
    role: Role


class NewUser(RoleChange):
    name: Words


class InvitationAnswer(BaseModel):
    link: str = Field(description="Where the user chooses a password. It works once, within a day.")


class NewToken(Body):
    label: Words


class TokenAnswer(Answer):
    id: int
    user: str
    label: str
    created: datetime


class NewTokenAnswer(BaseModel):
    token: str = Field(description="Shown only this once.")


@public_router.post("/session")
def sign_in(request: Request, response: Response, body: SignInBody) -> MessageAnswer:
    user = _checked(request, body.name.strip(), body.password)
    start_session(request, response, user.name)
    return MessageAnswer(message="Signed in.")


@public_router.post("/invitation")
def accept_invitation(
    request: Request, response: Response, accounts: AccountsOfApp, body: InvitedPasswordBody
) -> MessageAnswer:
    start_session(request, response, accounts.redeem_invitation(body.link, body.password))
    return MessageAnswer(message="Signed in.")


@public_router.post("/first-operator")
def create_first_operator(
    request: Request, response: Response, accounts: AccountsOfApp, body: FirstOperator
) -> MessageAnswer:
    accounts.redeem_first_operator(body.link, body.name.strip(), body.password)
    start_session(request, response, body.name.strip())
    return MessageAnswer(message="Signed in.")


@router.delete("/session", include_in_schema=False)
def sign_out(request: Request, response: Response) -> MessageAnswer:
    end_session(request, response)
    return MessageAnswer(message="Signed out.")


@router.put("/password", include_in_schema=False)
def change_password(
    request: Request, response: Response, accounts: AccountsOfApp, user: Viewer, body: PasswordChange
) -> MessageAnswer:
    if user.has_password:
        _checked(request, user.name, body.current)
    elif "Authorization" in request.headers:
        raise HTTPException(403, "a token cannot give its user a password")
    accounts.set_password(user.name, body.password, by=user.name)
    start_session(request, response, user.name)
    return MessageAnswer(message="Your password is changed. Your other sessions have ended.")


@router.get("/users")
def list_users(accounts: AccountsOfApp, _: Administrator) -> list[User]:
    """List the users. Only administrators may use the calls under /users."""
    return accounts.users()


@router.post("/users", status_code=201)
def add_user(
    request: Request, accounts: AccountsOfApp, user: Administrator, body: NewUser
) -> InvitationAnswer:
    """Add a user, and get the link at which they choose a password."""
    return invite(request, accounts, user, accounts.add_user(body.name, body.role, by=user.name).name)


@router.post("/users/{name}/invitation")
def invite(request: Request, accounts: AccountsOfApp, user: Administrator, name: str) -> InvitationAnswer:
    """Get a link at which a user chooses a new password. Their earlier link stops working."""
    return InvitationAnswer(
        link=str(request.base_url).rstrip("/") + accounts.invitation_path(name, by=user.name)
    )


@router.put("/users/{name}/role")
def change_role(accounts: AccountsOfApp, user: Administrator, name: str, body: RoleChange) -> MessageAnswer:
    """Change another user's role."""
    accounts.set_role(_another(accounts, name, user), body.role, by=user.name)
    return MessageAnswer(message=f"The role of {name} is now {body.role}.")


@router.delete("/users/{name}")
def remove_user(accounts: AccountsOfApp, user: Administrator, name: str) -> MessageAnswer:
    """Remove another user, with their sessions and tokens."""
    accounts.remove_user(_another(accounts, name, user), by=user.name)
    return MessageAnswer(message=f"Removed {name}.")


@router.get("/tokens", response_model=list[TokenAnswer])
def list_tokens(accounts: AccountsOfApp, user: Viewer) -> list:
    """List your API tokens or, for an administrator, everybody's."""
    sees_all = user.may_act_as("administrator")
    return [token for token in accounts.tokens() if sees_all or token.user == user.name]


@router.post("/tokens", status_code=201)
def create_token(accounts: AccountsOfApp, user: Viewer, body: NewToken) -> NewTokenAnswer:
    """Create an API token, which acts with your role until it is revoked."""
    return NewTokenAnswer(token=accounts.create_token(user.name, body.label, by=user.name))


@router.delete("/tokens/{token_id}")
def revoke_token(accounts: AccountsOfApp, user: Viewer, token_id: int) -> MessageAnswer:
    """Revoke one of the API tokens that you can list."""
    if token_id not in {token.id for token in list_tokens(accounts, user)}:
        raise NotFoundError(f"you have no token {token_id}")
    accounts.revoke_token(token_id, by=user.name)
    return MessageAnswer(message="Revoked.")


def _checked(request: Request, name: str, password: str) -> User:
    address = request.client.host if request.client else ""
    request.app.state.throttle.admit(address, name)
    user = request.app.state.accounts.check_password(name, password)
    if user is None:
        raise HTTPException(403, "wrong name or password")
    request.app.state.throttle.reset(address, name)
    return user


def _another(accounts: Accounts, name: str, user: User) -> str:
    """Nobody demotes or removes themselves, so an administrator always remains."""
    if accounts.user(name).name == user.name:
        raise InputError("ask another administrator to change your own account")
    return name
