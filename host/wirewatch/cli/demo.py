"""`wirewatch demo`"""

import logging
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

import click


@click.command()
@click.option("--check", is_flag=True, help="Stop after the alarm, and fail unless it was the only one.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="Port of the pages; 0 takes a free one."
)
def command(check: bool, port: int) -> None:
    """Watch a small simulated line, on which a strand breaks.

    The firmware, broker, monitor and pages are the real ones. Nothing is kept afterwards.
    """
    click.echo("Starting a simulated line with its broker and monitor. The first run takes longer.")
    from wirewatch.web.accounts import Accounts
    from wirewatch.web.serving import serving
    from wirewatch_sim.demo import SPEED_UP, Demo, check_alarms, demo_line
    from wirewatch_sim.deployment import Deployment

    logging.getLogger("wirewatch.monitor").setLevel(logging.ERROR)  # the demo prints the alarms itself
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="wirewatch-demo-") as folder,
        Deployment(demo_line(), Path(folder)) as deployment,
        serving(deployment.monitor, port) as url,
    ):
        link = url + Accounts(deployment.depot.data_dir).sign_in_path("demo")
        click.echo(f"\nOpen the dashboard: {link}\n")
        demo = Demo(deployment, click.echo)
        demo.play()
        if check:
            check_alarms(deployment.depot.alarms.find())
            click.echo("\nCheck passed: that alarm was raised, and no other.")
            return
        with suppress(KeyboardInterrupt):
            click.echo(f"\nSee it on the dashboard: {link}")
            click.echo(f"The line runs on at {SPEED_UP} times real speed. Ctrl-C ends the demo.")
            demo.keep_running()
