"""The demo: boards report and get their parameters, a gale passes, and a strand breaks."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from wirewatch.durations import DAY_S, HOUR_S
from wirewatch.errors import SetupError
from wirewatch.monitor.store.records import AlarmRecord
from wirewatch_sim.deployment import Deployment
from wirewatch_sim.line.line import SimulatedLine, simulate
from wirewatch_sim.line.scenario import Fault, Scenario
from wirewatch_sim.line.weather import Gale

SPEED_UP = 10

_SCENARIO = Scenario(devices=4, training_days=7.5, watch_days=3, faults=(), glitches=False)
_GALE = Gale(start_s=_SCENARIO.watch_start_s + 900, duration_s=3 * HOUR_S, peak_ms=15)
_ONSET_S = int(_GALE.start_s + _GALE.duration_s + HOUR_S)
STRAND = Fault("w03", "step", _ONSET_S, _ONSET_S + 10 * DAY_S, size_mm=140)
_ALARM_WAIT_S = HOUR_S


def demo_line() -> SimulatedLine:
    return simulate(_SCENARIO, [STRAND], [_GALE])


def check_alarms(alarms: list[AlarmRecord]) -> None:
    """Raise SetupError unless the strand's alarm stands, and no other was ever raised."""
    seen = [(each.device, each.kind, each.raised_s >= STRAND.onset_s, each.cleared_s) for each in alarms]
    if seen != [(STRAND.device, "aging", True, None)]:
        found = "; ".join(f"{alarm.kind} on {alarm.device} at {_clock(alarm.raised_s)}" for alarm in alarms)
        raise SetupError(
            f"expected one standing aging alarm on {STRAND.device}, after {_clock(STRAND.onset_s)}, "
            f"but got: {found or 'none'}"
        )


class Demo:
    def __init__(self, deployment: Deployment, show: Callable[[str], None]) -> None:
        self._deployment = deployment
        self._show = show

    def play(self) -> None:
        self._commission()
        self._run_through_gale()
        self._break_strand()

    def keep_running(self) -> None:
        """Keep the line running until its simulated weather ends."""
        while self._deployment.now_s() < _SCENARIO.end_s - HOUR_S:
            self._deployment.run(SPEED_UP)
            time.sleep(1)

    def _commission(self) -> None:
        deployment = self._deployment
        devices = list(deployment.line.sites)
        self._say(f"{len(devices)} boards start their firmware in MicroPython and connect to the broker.")
        for device in devices:
            deployment.install(device)
        started_s = deployment.now_s()
        deployment.run(120)
        for device in devices:
            latest = deployment.view(device).latest
            if latest is None or latest.time_s < started_s:
                raise SetupError(f"{device} has not reported")
            self._say(f"  {device} reports {latest.temperature_c:.1f} C and {latest.displacement_mm:.1f} mm")

        self._say(
            f"The monitor trains on {_SCENARIO.training_days:g} days of history, and ships the parameters."
        )
        shipment = deployment.ship(deployment.train())
        for delivery in sorted(shipment.deliveries, key=lambda delivery: delivery.device):
            self._say(f"  {delivery.device} confirms version {shipment.version_text(delivery)}")

    def _run_through_gale(self) -> None:
        deployment = self._deployment
        deployment.run(_GALE.start_s - deployment.now_s())
        self._say("Trains pass, and a gale begins.")
        deployment.run(STRAND.onset_s - deployment.now_s())
        shaking_mm = max(
            deployment.depot.history.readings(record.id, int(_GALE.start_s))["vibration_mm"].max()
            for record in deployment.depot.sites.all()
        )
        count = len(self._alarms())
        self._say(
            f"The gale is over. It shook the ropes by up to {shaking_mm:.0f} mm. Alarms: {count or 'none'}."
        )

    def _break_strand(self) -> None:
        deployment = self._deployment
        self._say(f"A strand breaks at {STRAND.device}, and its weights sink by {STRAND.size_mm:g} mm.")
        while (
            deployment.now_s() < STRAND.onset_s + _ALARM_WAIT_S and not deployment.view(STRAND.device).alarms
        ):
            deployment.run(60)
        for alarm in self._alarms():
            self._say(f"ALARM {alarm.kind} on {alarm.device}: {alarm.evidence_text()}")

    def _alarms(self) -> list[AlarmRecord]:
        return self._deployment.depot.alarms.find()

    def _say(self, text: str) -> None:
        self._show(f"{_clock(self._deployment.now_s())}  {text}")


def _clock(time_s: float) -> str:
    return f"{datetime.fromtimestamp(time_s, UTC):%H:%M}"
