"""Errors as answers: `{"detail": "what went wrong"}` for programs, a page for people."""

from http import HTTPStatus
from urllib.parse import quote, urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from sqlalchemy.exc import SQLAlchemyError
from starlette.exceptions import HTTPException

from wirewatch.errors import InputError, SetupError
from wirewatch.field_errors import explain_fields
from wirewatch.monitor.store.records import NotFoundError
from wirewatch.web.access import session_secret
from wirewatch.web.pages.frame import render
from wirewatch.web.wording import in_page_terms

_HEADINGS = {403: "Not allowed", 404: "Not found", 422: "This page cannot be shown"}


def handle_failures(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, InputError, SetupError, SQLAlchemyError):
        app.add_exception_handler(kind, _answer)


def _answer(request: Request, error: Exception) -> Response:
    status, detail = _explain(error)
    if request.url.path.startswith(("/api/", "/metrics", "/live-status", "/openapi.json")):
        if "X-CSRF-Token" in request.headers:  # from one of our forms
            detail = in_page_terms(detail)
        return JSONResponse({"detail": detail}, status, getattr(error, "headers", None))
    if not hasattr(request.state, "user"):  # no route has asked who it is, as for an unknown address
        request.state.user = request.app.state.accounts.user_of("session", session_secret(request))
    if status == HTTPStatus.UNAUTHORIZED:
        here = quote(request.scope["path"]) + (f"?{request.url.query}" if request.url.query else "")
        return RedirectResponse("/sign-in" if here == "/" else f"/sign-in?{urlencode({'then': here})}", 303)
    return render(
        request,
        "error.html",
        status=status,
        heading=_HEADINGS.get(status, "The monitor cannot do this now"),
        detail="there is no page at this address" if detail == HTTPStatus.NOT_FOUND.phrase else detail,
    )


def _explain(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            faults = (each | {"loc": each["loc"][1:] or ["body"]} for each in error.errors())
            return 422, explain_fields(faults)
        case NotFoundError():
            return 404, str(error)
        case InputError():
            return 422, str(error)
        case SQLAlchemyError():
            return 503, "the database is not answering, or cannot be written to"
        case _:
            return 503, str(error)
