"""Puts the pages, the REST API and the metrics together."""

from importlib import metadata
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.middleware.gzip import GZipMiddleware
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wirewatch.monitor.service import Monitor
from wirewatch.web import assets, metrics
from wirewatch.web.access import SIGNED_IN, SignInThrottle
from wirewatch.web.accounts import Accounts
from wirewatch.web.api import accounts, alarms, channels, imports, models, planning, sites, system, updates
from wirewatch.web.context import time_zone
from wirewatch.web.failures import handle_failures
from wirewatch.web.pages import alarms as alarm_pages
from wirewatch.web.pages import planning as planning_pages
from wirewatch.web.pages import sign_in
from wirewatch.web.pages import sites as site_pages
from wirewatch.web.pages import system as system_pages
from wirewatch.web.pages import updates as update_pages
from wirewatch.web.pages.frame import note_revision

_DESCRIPTION = """Send an API token as `Authorization: Bearer TOKEN`.
Any user may read; changes need an operator, and managing users needs an administrator.
Times are ISO 8601: answers are in UTC, and a time sent with no offset is in the depot's time zone.
An error is `{"detail": "what went wrong"}`, with the status 401, 403, 404, 422 or 503."""
_LARGEST_BODY_BYTES = 1_000_000
_HEADERS = {
    # Plotly and the strips set styles inline, and Swagger UI its icons. Scripts come only from our own files.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; base-uri 'none'; "
    "img-src 'self' data:; form-action 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(monitor: Monitor) -> FastAPI:
    app = FastAPI(
        title="Wirewatch",
        version=metadata.version("wirewatch"),
        description=_DESCRIPTION,
        docs_url=None,  # FastAPI's own pages load their scripts from the internet
        redoc_url=None,
        max_body_size=_LARGEST_BODY_BYTES,
        dependencies=[Depends(_refuse_other_sites)],
    )
    app.state.monitor = monitor
    app.state.accounts = Accounts(monitor.depot.data_dir, monitor.depot.audit)
    app.state.history_job = None
    app.state.throttle = SignInThrottle()
    app.state.zone = time_zone(monitor.depot)

    api = APIRouter(dependencies=[SIGNED_IN])
    for module in (imports, sites, alarms, channels, models, updates, planning, system, accounts):
        api.include_router(module.router)
    app.include_router(api, prefix="/api/v1")
    app.include_router(accounts.public_router, prefix="/api/v1")
    app.include_router(metrics.router)

    pages = APIRouter(dependencies=[SIGNED_IN, Depends(note_revision)])
    for module in (site_pages, alarm_pages, planning_pages, system_pages, update_pages):
        pages.include_router(module.router)
    for router in (pages, sign_in.router, assets.router):
        app.include_router(router, include_in_schema=False)
    app.mount("/swagger", assets.reference_files)
    app.mount("/static", assets.static_files)

    handle_failures(app)
    app.add_middleware(GZipMiddleware, compresslevel=3)
    app.add_middleware(_with_headers)
    return app


def start_message(data_dir: Path, base_url: str) -> str:
    """What the monitor prints as it starts. With no default password, it is how the first user gets in."""
    known = Accounts(data_dir)
    if known.has_administrator():
        return f"Dashboard: {base_url}"
    link = base_url.rstrip("/") + known.first_operator_path()
    return f"Dashboard: {base_url}\nCreate the first administrator at this one-time link:\n  {link}"


async def _refuse_other_sites(request: Request) -> None:
    """Guards signing in too, which has no CSRF token yet."""
    if request.method != "GET" and request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        raise HTTPException(403, "requests from other sites are refused")


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-cache" if "etag" in headers else "no-store")
            await send(message)

        await app(scope, receive, send_with_headers)

    return wrapped
