"""`wirewatch monitor`."""

import gc
import logging
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wirewatch.cli._data import with_depot
from wirewatch.cli.notify import show_warnings

if TYPE_CHECKING:
    from wirewatch.monitor.depot import Depot
    from wirewatch.monitor.service import Monitor


_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_PORT = click.IntRange(0, 65535)
_LOOK_S = 0.5
_REMIND_S = 300


@click.command()
@with_depot(create=True)
@click.option("--port", type=_PORT, default=8080, help="Port of the pages and API.")
@click.option("--listen", default="127.0.0.1", help="Where to serve them; 0.0.0.0 for every network.")
@click.option("--tls-cert", type=_FILE, help="A certificate, to serve them over HTTPS.")
@click.option("--tls-key", type=_FILE, help="Its key, if in a file of its own.")
@click.option(
    "--broker", metavar="URL", help="mqtt://HOST:PORT or mqtts://HOST:PORT, instead of the built-in one."
)
@click.option("--broker-ca", type=_FILE, help="The CA that signed that broker's certificate.")
@click.option("--broker-user", help="The monitor's user name at that broker.")
@click.option("--broker-password", envvar="WIREWATCH_BROKER_PASSWORD", show_envvar=True, help="Its password.")
@click.option("--broker-listen", default="127.0.0.1", help="Where the built-in broker listens.")
@click.option("--broker-port", type=_PORT, default=8883, help="Its port, which speaks only TLS.")
@click.option(
    "--broker-address", metavar="HOST", help="The name by which devices reach the broker. Remembered."
)
def command(
    depot: "Depot",
    port: int,
    listen: str,
    tls_cert: Path | None,
    tls_key: Path | None,
    broker: str | None,
    broker_ca: Path | None,
    broker_user: str | None,
    broker_password: str | None,
    broker_listen: str,
    broker_port: int,
    broker_address: str | None,
) -> None:
    """Store readings, raise alarms and serve the dashboard, until stopped."""
    from wirewatch.monitor.mqtt.options import BrokerOptions
    from wirewatch.monitor.service import Monitor
    from wirewatch.web.app import start_message
    from wirewatch.web.serving import serving

    if broker is None and (broker_ca or broker_user):
        raise click.UsageError("--broker-ca and --broker-user are for an external broker: give --broker too")
    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert")
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z", force=True)
    log = logging.getLogger("wirewatch.monitor")
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = BrokerOptions(
        broker, broker_ca, broker_user, broker_password, broker_listen, broker_port, broker_address
    )
    with (
        suppress(KeyboardInterrupt),
        Monitor(depot, options) as monitor,
        serving(monitor, port, listen, tls_cert, tls_key) as url,
    ):
        click.echo(f"Watching {len(depot.sites.all())} sites, in {depot.database.shown_url}")
        click.echo(f"Broker: {monitor.broker_address}")
        show_warnings(depot)
        click.echo(start_message(depot.data_dir, url))
        if not tls_cert and listen not in ("127.0.0.1", "::1", "localhost"):
            log.warning("Passwords will cross the network unencrypted. Give --tls-cert, or use a TLS proxy.")
        gc.freeze()  # or every full collection would walk all the libraries, and stall a page
        gc.set_threshold(20_000)  # or collections would take a third of the time of a page of 2,000 sites
        _report_problems(monitor, log)


def _report_problems(monitor: "Monitor", log: logging.Logger) -> None:
    """Say each kind of problem when it starts and every few minutes after, for ever."""
    told_at: dict[str, float] = {}
    while True:
        problems = {problem.partition(":")[0]: problem for problem in monitor.health().problems}
        if told_at and not problems:
            log.info("All is well again.")
        told_at = {kind: at for kind, at in told_at.items() if kind in problems}
        for kind, problem in problems.items():
            if kind not in told_at or time.monotonic() > told_at[kind] + _REMIND_S:
                log.error("PROBLEM: %s", problem)
                told_at[kind] = time.monotonic()
        time.sleep(_LOOK_S)
