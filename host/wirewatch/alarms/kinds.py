"""Every kind of alarm: how urgent it is, what to check, and which other kinds it explains."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["break", "load", "slip", "aging", "jam", "binding", "ice", "travel", "sensor", "offline"]


@dataclass(frozen=True)
class KindOfAlarm:
    title: str
    advice: str
    urgent: bool = False  # as a rule; each alarm has its own `urgent`
    # Alarms of one kind that overlap in time within this scope are one event.
    scope: Literal["stack", "tension_length", "line"] = "stack"
    overrides: tuple[Kind, ...] = ()


KINDS: dict[Kind, KindOfAlarm] = {
    "break": KindOfAlarm(
        "Wire down",
        "Treat the wire as down and live. Protect the section before anyone approaches it.",
        urgent=True,
        scope="tension_length",
        overrides=("load", "slip", "aging", "jam", "binding", "travel"),
    ),
    "load": KindOfAlarm(
        "Load on the wire",
        "Look for a tree or another object on the wire, and count the weights.",
        urgent=True,
        scope="tension_length",
    ),
    "slip": KindOfAlarm(
        "Mid-point anchor slipped",
        "Check the clamps and ropes of the mid-point anchor, and the position of the cantilevers.",
        scope="tension_length",
        overrides=("load", "aging"),
    ),
    "aging": KindOfAlarm(
        "Wire lengthened",
        "Look for broken strands, a slipping clamp or splice, and a stretched compensation rope.",
        scope="tension_length",
    ),
    "jam": KindOfAlarm(
        "Weights jammed",
        "Check that the pulleys turn. "
        "Check that the weights are not held by their guide, by ice or by plants.",
        overrides=("load", "aging"),
    ),
    "binding": KindOfAlarm(
        "Pulleys stiff",
        "Check and lubricate the bearings. Check whether the weights rub on their guide.",
        overrides=("load", "aging", "jam"),
    ),
    "ice": KindOfAlarm(
        "Ice on the wires",
        "Expect arcing and a sagging wire. Consider de-icing runs and a speed limit.",
        scope="line",
        overrides=("load", "aging", "jam", "binding"),
    ),
    "travel": KindOfAlarm(
        "Little travel left",
        "Measure the distance from the weights to the ground and to the pulley. "
        "If either is too short, re-tension the wire.",
    ),
    "sensor": KindOfAlarm(
        "Sensor fault",
        "Check the temperature sensor and the encoder's rope. "
        "Measure from the pulley to the weights with a tape.",
        overrides=("load", "aging", "jam", "binding"),
    ),
    "offline": KindOfAlarm(
        "No readings",
        "Check the battery, solar panel, antenna and SIM. "
        "Until readings return, no fault of this stack can be seen.",
    ),
}
