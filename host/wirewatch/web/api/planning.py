"""The monthly report and the outlook."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse

from wirewatch.monitor.store.records import NotFoundError
from wirewatch.web import outlook, report
from wirewatch.web.api.schemas import Answer
from wirewatch.web.context import DepotOfApp, MonitorOfApp
from wirewatch.web.downloads import attachment

router = APIRouter(tags=["Planning"])


class PredictionAnswer(Answer):
    made: datetime
    rows: list[dict[str, Any]]
    doubts: list[str]


@router.get("/report/{table}.csv", response_class=PlainTextResponse)
def get_report(
    depot: DepotOfApp,
    table: Literal["sites", "alarms", "verdicts"],
    month: Annotated[str | None, Query(description="Such as 2026-03. Default: this month so far.")] = None,
) -> Response:
    """Download a table of the monthly report: the work list, the alarms, or the false alarms by kind."""
    built = report.build(depot, month)
    headers = attachment(f"{built.month}-{table}.csv")
    return Response(report.as_csv(built, table), media_type="text/csv", headers=headers)


@router.get("/outlook/{topic}", response_model=PredictionAnswer)
def get_outlook(
    request: Request, monitor: MonitorOfApp, topic: Literal["weather", "limits", "life"]
) -> object:
    """Get the latest fault risk by day, the stacks at the end of their travel, or remaining life by asset."""
    data_dir = monitor.depot.data_dir
    if topic == "limits":
        prediction = outlook.limits(data_dir, monitor.overview(), request.app.state.zone)
    else:
        prediction = (outlook.weather if topic == "weather" else outlook.life)(data_dir)
    if prediction is None:
        command = "weather limits" if topic == "limits" else f"{topic} predict"
        raise NotFoundError(f"there is none yet: run `wirewatch {command}` with --data")
    return prediction
