"""The pages for planned work: models, the outlook and the monthly report."""

import math
from functools import partial

from fastapi import APIRouter, Request, Response

from wirewatch.errors import InputError
from wirewatch.monitor.rollout.kinds import FAILED, TAKEN
from wirewatch.monitor.rollout.models import Candidate
from wirewatch.monitor.rollout.parameters import ParameterUpdate
from wirewatch.web import outlook, report
from wirewatch.web.context import DepotOfApp, MonitorOfApp
from wirewatch.web.pages.frame import ROWS_PER_PAGE, Page, PageNumber, render
from wirewatch.web.search import SiteSearch

router = APIRouter()

_DELIVERY_ORDER = (*FAILED, "sent", "waiting", *TAKEN, "superseded")
_SHIPMENTS_PER_PAGE = 10
_LIMITS_PER_PAGE = 10


@router.get("/models")
def models(
    request: Request, depot: DepotOfApp, page: PageNumber = 1, shipments_page: PageNumber = 1
) -> Response:
    candidates = sorted(depot.models.candidates(), key=lambda each: (_has_no_warning(each), each.device))
    offset = (shipments_page - 1) * _SHIPMENTS_PER_PAGE
    shipments = depot.shipments.all(_SHIPMENTS_PER_PAGE + 1, offset, [ParameterUpdate.name])
    return render(
        request,
        "models.html",
        "/models",
        progress=depot.models.progress(),
        count=len(candidates),
        page=Page.of_all([(candidate, _is_worse(candidate)) for candidate in candidates], page),
        ready_ids=[candidate.id for candidate in candidates if _has_no_warning(candidate)],
        shipments=Page(shipments_page, shipments[:_SHIPMENTS_PER_PAGE], len(shipments) > _SHIPMENTS_PER_PAGE),
        automatic=depot.policy().train_automatically,
    )


def _is_worse(candidate: Candidate) -> bool:
    return (candidate.error_mm or 0) > (candidate.running_error_mm or math.inf)


def _has_no_warning(candidate: Candidate) -> bool:
    return not candidate.warnings and not _is_worse(candidate)


@router.get("/shipments/{shipment_id}")
def shipment(request: Request, depot: DepotOfApp, shipment_id: int, page: PageNumber = 1) -> Response:
    found = depot.shipments.get(shipment_id)
    deliveries = sorted(found.deliveries, key=lambda each: (_DELIVERY_ORDER.index(each.state), each.device))
    return render(request, "shipment.html", "/models", shipment=found, page=Page.of_all(deliveries, page))


@router.get("/outlook")
def outlook_page(
    request: Request,
    monitor: MonitorOfApp,
    search: str = "",
    page: PageNumber = 1,
    limits_page: PageNumber = 1,
) -> Response:
    """One unreadable file does not hide the other."""
    depot, zone = monitor.depot, request.app.state.zone
    limits = partial(outlook.limits, views=monitor.overview(), zone=zone)
    tables, errors = {}, {}
    for name, read in (("weather", outlook.weather), ("limits", limits), ("life", outlook.life)):
        try:
            tables[name] = read(depot.data_dir)
        except InputError as error:
            errors[name] = str(error)
    weather, life, at_limit = map(tables.get, ("weather", "life", "limits"))
    today = outlook.today(depot.now_s(), zone)
    ranked = list(enumerate((outlook.as_of(row, today, zone) for row in life.rows) if life else [], 1))
    return render(
        request,
        "outlook.html",
        "/outlook",
        errors=errors,
        weather=weather,
        today=today,
        days=outlook.days_to_show(weather.rows, today) if weather else [],
        limits=at_limit,
        limits_page=Page.of_all(at_limit.rows if at_limit else [], limits_page, _LIMITS_PER_PAGE),
        life=life,
        page=Page.of_all(
            SiteSearch(search).best_first(ranked, lambda pair: (None, [pair[1]["asset"]])), page
        ),
    )


@router.get("/report")
def report_page(request: Request, depot: DepotOfApp, month: str | None = None) -> Response:
    built = report.build(depot, month)
    return render(request, "report_page.html", "/report", report=built, most_rows=ROWS_PER_PAGE)


@router.get("/report/whole")
def whole_report_page(request: Request, depot: DepotOfApp, month: str | None = None) -> Response:
    return render(request, "report_page.html", "/report", report=report.build(depot, month), most_rows=None)
