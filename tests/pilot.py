"""Follows docs/pilot.md in three terminals, as its reader does."""

import os
import re
import select
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import click

from tests.manual import user_environment
from wirewatch.monitor.depot import Depot

_WAIT_S = 300
# The guide uses the default ports, which another program may hold.
DEFAULT_PORTS = {"phone": "8081", "dashboard": "8080", "broker": "8883"}


class Terminal:
    """One command on a pty. `screen` is what it printed and what was typed, since the last `take`."""

    def __init__(self, process, keyboard):
        self._process, self._keyboard = process, keyboard
        self._screen, self._matched = b"", 0

    def wait_for(self, pattern):
        deadline = time.monotonic() + _WAIT_S
        while not (found := re.compile(pattern.encode()).search(self._screen, self._matched)):
            assert self._read(deadline), f"{self._process.args} did not print {pattern!r}:\n{self.take()}"
        self._matched = found.end()
        return found[found.lastindex or 0].decode()

    def type(self, line):
        os.write(self._keyboard, f"{line}\n".encode())

    def take(self):
        """The screen up to the end of the last text that was waited for, or else all of it."""
        end = self._matched or len(self._screen)
        text, self._screen, self._matched = self._screen[:end], self._screen[end:], 0
        return click.unstyle(text.decode()).replace("\r\n", "\n").strip()

    def finish(self):
        deadline = time.monotonic() + _WAIT_S
        while self._read(deadline):
            pass
        self._matched = 0
        assert self._process.wait(_WAIT_S) == 0, f"{self._process.args}\n{self.take()}"
        return self.take()

    def _read(self, deadline):
        with suppress(OSError):  # the command has ended
            if select.select([self._keyboard], [], [], max(0, deadline - time.monotonic()))[0]:
                self._screen += (more := os.read(self._keyboard, 65536))
                return bool(more)
        return False


@contextmanager
def terminal(command, folder):
    keyboard, screen = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen)
    environment = user_environment() | {"TQDM_DISABLE": "1", "TZ": "UTC"}
    process = subprocess.Popen(
        f"exec {command}", shell=True, cwd=folder, env=environment, start_new_session=True, **streams
    )
    os.close(screen)
    try:
        yield Terminal(process, keyboard)
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(_WAIT_S)
        os.close(keyboard)


def follow(commands, folder, look=lambda step, link: None):
    """Run the guide's commands in order, and return the text of each of its blocks of output.

    `look` is called with the monitor's first link, at each moment of which the guide has a screenshot.
    """
    commands, outputs, ports = list(commands), [], {}

    def command(start):
        assert commands[0].startswith(f"wirewatch {start}"), commands[0]
        return commands.pop(0).replace(DEFAULT_PORTS["phone"], ports.get("phone", ""))

    def run(line):
        with terminal(line, folder) as own:
            return own.finish()

    def show(*starts):
        outputs.append("\n".join(run(command(start)) for start in starts))

    def at_the_mast(line, answer=r"\.\r\n"):
        mast.wait_for("mast> ")
        mast.type(line)
        return mast.wait_for(answer)

    with ExitStack() as running:
        mast = running.enter_context(terminal(command("practice") + " --port 0", folder))
        ports["phone"] = mast.wait_for(r"127\.0\.0\.1:(\d+)\s")
        mast.wait_for("repair the wire")
        outputs.append(mast.take())

        show("import")
        show("alarms list")

        show("notify add", "notify test")
        mast.wait_for(r"(?s)phone shows:.*?(?=mast> )")
        mast.take()
        monitor = running.enter_context(terminal(command("monitor") + " --port 0 --broker-port 0", folder))
        ports["broker"] = monitor.wait_for(r"Broker: .*:(\d+)\s")
        ports["dashboard"] = monitor.wait_for(r"Dashboard: .*:(\d+)\W")
        link = monitor.wait_for(r"link:\s+(\S+)\s")
        outputs.append(monitor.take())
        look("history", link)

        show("sites start-work")
        with terminal(command("flash"), folder) as flash:
            for _ in range(2):
                at_the_mast("pull " + flash.wait_for(r"pull the rope of (\S+) "))
            for _ in range(2):
                stack = flash.wait_for(r"weights of (\S+), in mm.*: ")
                flash.type(at_the_mast(f"measure {stack}", r"shows (\d+) mm\.\r\n"))
            outputs += [flash.finish(), mast.take()]
        wait_for_first_readings(folder / "depot")
        show("sites end-work", "sites list")

        at_the_mast("break t1a-c")
        mast.wait_for(r"(?s)phone shows:.*?(?=mast> )")
        outputs.append(mast.take())
        look("alarm", link)
        show("alarms list")
        show("alarms acknowledge", "alarms close")
        show("report")
        look("report", link)
    assert not commands
    for name, port in ports.items():
        outputs = [output.replace(f":{port}", f":{DEFAULT_PORTS[name]}") for output in outputs]
    secret = link.rpartition("/")[2]
    return [output.replace(str(folder), "/srv/pilot").replace(secret, "...") for output in outputs]


def wait_for_first_readings(data_dir):
    deadline = time.monotonic() + _WAIT_S
    with Depot(data_dir) as depot:
        while not all(record.heard_s for record in depot.sites.all()):
            assert time.monotonic() < deadline, "the board has sent no reading"
            time.sleep(0.5)
