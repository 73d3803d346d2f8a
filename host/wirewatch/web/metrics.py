"""What other monitoring systems poll: /healthz and Prometheus /metrics."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy.exc import SQLAlchemyError

from wirewatch.alarms import KINDS
from wirewatch.monitor.service import Monitor
from wirewatch.web.access import SIGNED_IN
from wirewatch.web.alarm_lists import is_waiting
from wirewatch.web.context import MonitorOfApp
from wirewatch.web.wording import STATE_NAMES

router = APIRouter(tags=["System"])


@router.get("/healthz")
def healthz(monitor: MonitorOfApp, response: Response) -> dict[str, str]:
    """Answer 200 while the monitor can do its job, and 503 otherwise. Needs no token."""
    if monitor.health().problems:
        response.status_code = 503
        return {"status": "failing"}
    return {"status": "ok"}


@router.get("/metrics", dependencies=[SIGNED_IN], response_class=PlainTextResponse)
def metrics(monitor: MonitorOfApp) -> Response:
    """Get counters and gauges for Prometheus."""
    return Response(generate_latest(_Metrics(monitor)), media_type=CONTENT_TYPE_LATEST)


@dataclass
class _Metrics(Collector):
    monitor: Monitor

    def collect(self) -> Iterator[Metric]:
        health = self.monitor.health()
        yield GaugeMetricFamily(
            "wirewatch_problems", "Reasons that the monitor is failing", len(health.problems)
        )
        yield GaugeMetricFamily("wirewatch_notices_waiting", "Undelivered notices", health.notices_waiting)
        for name, meaning in (
            ("messages", "Messages received"),
            ("readings", "Readings received"),
            ("bad_messages", "Messages that could not be read"),
            ("unknown_messages", "Messages from devices with no site"),
        ):
            yield CounterMetricFamily(f"wirewatch_{name}", meaning, getattr(health, name))
        yield from ProcessCollector(registry=None).collect()
        with suppress(SQLAlchemyError):  # in an outage the figures above matter most
            yield from self._sites_and_alarms()

    def _sites_and_alarms(self) -> Iterator[Metric]:
        count = len(self.monitor.depot.channels.all())
        yield GaugeMetricFamily("wirewatch_channels", "Notification channels. With 0, nobody is woken", count)
        views, now_s = self.monitor.overview(), self.monitor.depot.now_s()
        states = Counter[str](view.state for view in views)
        sites = GaugeMetricFamily("wirewatch_sites", "Sites in each state", labels=["state"])
        for state in STATE_NAMES:
            sites.add_metric([state], states[state])
        yield sites

        alarms = [alarm for view in views for alarm in view.alarms]
        kinds = Counter(alarm.kind for alarm in alarms if alarm.cleared_s is None)
        standing = GaugeMetricFamily("wirewatch_alarms_standing", "Alarms not yet cleared", labels=["kind"])
        for kind in KINDS:
            standing.add_metric([kind], kinds[kind])
        yield standing
        waiting = sum(is_waiting(alarm, now_s) for alarm in alarms)
        yield GaugeMetricFamily("wirewatch_alarms_waiting", "Alarms not yet acknowledged", waiting)
