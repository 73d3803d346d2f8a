"""The pages about the monitor itself: its health, notifications, users, audit trail and API."""

from typing import Any
from zoneinfo import available_timezones

from fastapi import APIRouter, Request, Response

from wirewatch.web.access import AccountsOfApp, Administrator, Viewer
from wirewatch.web.context import DepotOfApp, MonitorOfApp
from wirewatch.web.pages.frame import Page, PageNumber, live_status, render

router = APIRouter()


@router.get("/live-status")
def poll(request: Request) -> dict[str, Any]:
    return live_status(request)


@router.get("/frame")
def empty_page(request: Request) -> Response:
    return render(request, "base.html")


@router.get("/system")
def health(request: Request, monitor: MonitorOfApp, page: PageNumber = 1) -> Response:
    rejects = Page.of_all(monitor.depot.rejects.all(), page)
    failed = monitor.failed_handshakes()
    return render(request, "system.html", "/system", health=monitor.health(), page=rejects, handshakes=failed)


@router.get("/system/settings")
def settings(request: Request, depot: DepotOfApp) -> Response:
    return render(
        request,
        "settings.html",
        "/system",
        channels=depot.channels.all(),
        warnings=depot.channels.warnings(),
        lines=sorted({record.site.line for record in depot.sites.all() if record.site.line}),
        policy=depot.policy(),
        zones=sorted(available_timezones()),
    )


@router.get("/system/users")
def users(request: Request, accounts: AccountsOfApp, _: Administrator) -> Response:
    return render(request, "users.html", "/system", users=accounts.users(), tokens=accounts.tokens())


@router.get("/system/audit")
def audit(request: Request, depot: DepotOfApp, site_id: int | None = None, page: PageNumber = 1) -> Response:
    events = depot.audit.find(site_id=site_id, **Page.window(page))
    record = None if site_id is None else depot.sites.get(site_id)
    return render(request, "audit.html", "/system", page=Page.of_window(events, page), record=record)


@router.get("/docs")
def api_reference(request: Request) -> Response:
    return render(request, "reference.html", "/system")


@router.get("/account")
def account(request: Request, accounts: AccountsOfApp, user: Viewer) -> Response:
    tokens = [token for token in accounts.tokens() if token.user == user.name]
    return render(request, "account.html", tokens=tokens)
