"""Leads the installer through the checks, and each stack's zero."""

from collections.abc import Callable, Sequence

from wirewatch.flash.cable import Cable
from wirewatch_core import layout
from wirewatch_core.settings import INCREMENTAL, BoardSettings, StackSettings

_CHECK_S = 600  # more than all the timeouts of any one check together
_PREPARE = """
boot.mount()
from wirewatch_device.commissioning import CommissioningChecks
checks = CommissioningChecks(boot.state["files"])
"""
_PULL = "Within a minute, pull the rope{} 10 cm further out of the sensor and ease it back."
_KEEP_POWERED = "Leave the board on its battery, and the rope alone: the count starts now."
_NO_ZERO = "not set, so no displacement is sent. On the mast, run `wirewatch commission`."


def commission(
    cable: Cable,
    settings: BoardSettings,
    stacks: Sequence[StackSettings],
    ask_length_mm: Callable[[StackSettings], int | None],
    say: Callable[[str], None],
) -> dict[str, str]:
    """Check the board and these stacks, and return what each failed check found.

    Reset the board at once, while its zeros are true.
    """
    failed: dict[str, str] = {}

    def label(stack: StackSettings | None, form: str) -> str:
        return form.format(stack.device) if stack and len(settings.stacks) > 1 else ""

    def report(name: str, passed: bool, detail: str, stack: StackSettings | None = None) -> bool:
        say(f"{name:<8} {'pass' if passed else 'FAIL'}  {label(stack, '{}: ')}{detail}")
        if not passed:
            failed[name + label(stack, " of {}")] = detail
        return passed

    def check(name: str, *arguments: int, stack: StackSettings | None = None) -> bool:
        passed, detail = cable.call("checks.run", name.lower(), *arguments, timeout_s=_CHECK_S)
        return report(name, passed, detail, stack)

    cable.load_boot_program()
    cable.execute(_PREPARE)
    working = []
    for stack in stacks:
        say(_PULL.format(label(stack, " of {}")))
        if check("encoder", stack.channel, stack=stack):
            working.append(stack)
    check("SHT30")
    check("FPGA")
    obstacle = None
    for name in ("modem", "SIM", "network", "broker"):
        if obstacle:
            report(name, False, f"not tried, since {obstacle} failed")
        elif not check(name):
            obstacle = name
    cable.call("checks.switch_modem_off", timeout_s=_CHECK_S)
    check("wiring")

    for stack in stacks:
        if stack in working and (length_mm := ask_length_mm(stack)) is not None:
            if check("zero", stack.channel, length_mm, stack=stack) and settings.encoder == INCREMENTAL:
                say(_KEEP_POWERED)
        else:
            has_zero = layout.of_channel(layout.ZERO, stack.channel) in cable.call("list_files")
            say(f"{'zero':<14} {label(stack, '{}: ')}{'not changed' if has_zero else _NO_ZERO}")
    return failed
