"""Firmware images that differ from the installed one, or are broken on purpose, to try updates with."""

from wirewatch.firmware import INSTALLED_SOURCE, build_image, compile_module
from wirewatch.firmware_image import FirmwareImage

# The sampler does something else from its tenth second on.
_SAMPLER_THEN = """
import time
leaked = []
def run(self, run=Sampler.run):
    global leaked
    for turn, wait_ms in enumerate(run(self)):
        yield wait_ms
        while turn > 80:
            {}
Sampler.run = run
"""
CRASHES = "\nraise ValueError('broken on purpose')"
HANGS = _SAMPLER_THEN.format("time.sleep_ms(100)")
HANGS_AT_ONCE = "\nimport time\nwhile True:\n    time.sleep_ms(100)"
STALLS = _SAMPLER_THEN.format("yield 100")
LEAKS = _SAMPLER_THEN.format("leaked = [leaked]")
CRASHES_LATER = """
def tick(self, tick=Clock.tick):
    tick(self)
    if self.uptime_s > 500:
        raise OSError(5)
Clock.tick = tick
"""
GOES_OFFLINE_LATER = """
def step(self, step=Uplink._step):
    is_offline = not self._updater.is_on_trial and self._clock.uptime_s > 900
    return iter((500,)) if is_offline else step(self)
Uplink._step = step
"""
STAYS_OFFLINE = "\nLink.may_connect = lambda *_: False"


def patched(code: str, bitstream: bytes | None = None) -> FirmwareImage:
    """The installed firmware, with this code at the end of its main module."""
    source = (INSTALLED_SOURCE / "wirewatch_device/main.py").read_text(encoding="utf-8") + code
    changes = {"/lib/wirewatch_device/main.mpy": compile_module("main.py", source)}
    return build_image(bitstream, changes=changes)
