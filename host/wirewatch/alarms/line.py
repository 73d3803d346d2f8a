"""The stacks that can be each other's neighbours. A slot is judged once all of them have delivered it."""

import numpy as np

from wirewatch.alarms.alarm import Changes
from wirewatch.alarms.evidence import Evidence
from wirewatch.alarms.expectation import learned
from wirewatch.alarms.expectation.stack import NOBODY, OPPOSED_SHARE
from wirewatch.alarms.findings import MEANINGS, NAMES, Finding
from wirewatch.alarms.judging import MEASURED_BASELINE, NEW_BASELINE, OUTCOME, judge
from wirewatch.alarms.kinds import KINDS
from wirewatch.alarms.neighbours import NEAREST_COUNT, OTHERS_COUNT, Neighbours, choose_neighbours
from wirewatch.alarms.reading_checks import UnprovenLock
from wirewatch.alarms.slots import SLOT_S
from wirewatch.alarms.stack import Stack
from wirewatch.baselines import Baseline
from wirewatch.durations import MINUTE_S

PATIENCE_S = 15 * MINUTE_S  # three of a device's uploads
SAME_TIME_S = 5 * MINUTE_S
SHARED_SHARE = 0.3  # less than this may be an ordinary train, passing as the wire parts
SHEDDING_S, SHED_MM, FEWEST_SHEDDING = 90 * MINUTE_S, 45.0, 2
_NEW_BASELINE = "new baseline"


class Line:
    def __init__(self) -> None:
        self.stacks: dict[str, Stack] = {}
        self._neighbours: dict[str, Neighbours] | None = None
        self._until = -1
        self._judged_s = 0.0

    def rearrange(self) -> None:
        """Call this after any change of the stacks or their state."""
        self._neighbours, self._until = None, -1

    def judged_until_s(self) -> float:
        """The end of the last slot that has been judged."""
        self._arranged()
        return (self._judged_s // SLOT_S + 1) * SLOT_S - 1

    def note_delivery(self, stack: Stack) -> None:
        if self._neighbours is not None:
            self._delivered[self._places[stack.key]] = stack.delivered
            if stack.waiting:
                self._until = min(self._until, int(stack.waiting[0]["number"][0]) - 1)

    def is_explained(self, stack: Stack, lock: UnprovenLock) -> bool:
        """Whether a ratchet's drop came with what a break cannot cause, so that it must prove itself.

        A slipping anchor lifts the other end of the wire. A train's heat moves the whole tension length.
        Ice that has begun to fall off drops the stacks of other tension lengths.
        """
        neighbours, size_mm, onset_s = self._arranged()[stack.key], lock.size_mm, lock.onset_s

        def jump_mm(other: Stack, sign: int, before_s: float = SAME_TIME_S) -> float:
            jumps = other.state.jumps
            return max(
                [0.0, *(sign * mm for at_s, mm in jumps if -SAME_TIME_S <= onset_s - at_s <= before_s)]
            )

        if neighbours.other_end and jump_mm(self.stacks[neighbours.other_end], -1) > OPPOSED_SHARE * size_mm:
            return True
        if lock.was_iced:
            shed = [key for key in neighbours.others if jump_mm(self.stacks[key], 1, SHEDDING_S) > SHED_MM]
            if len(shed) >= FEWEST_SHEDDING:
                return True
        mates = self._mates(stack)
        shared_mm = min(jump_mm(mate, 1) for mate in mates) if len(mates) == NEAREST_COUNT else 0.0
        return shared_mm > SHARED_SHARE * size_mm

    def judge(self, now_s: float, changes: Changes) -> dict[str, np.ndarray]:
        """Judge the slots that are ready. Return each stack's rows of time, correction and band."""
        self._arranged()
        overdue = int(now_s - PATIENCE_S) // SLOT_S - 1
        until = max(int(self._delivered.min()), overdue)
        if until <= self._until:
            return {}
        self._until = until
        ready = {
            place: slots
            for place, stack in enumerate(self._order)
            if len(slots := _ready_slots(stack, until))
        }
        if not ready:
            return {}
        slots = _joined(list(ready.values()))
        slots["stack"] = np.repeat(list(ready), [len(each) for each in ready.values()])
        outcomes, order = np.empty(len(slots), OUTCOME), np.argsort(slots["number"], kind="stable")
        for event in judge(self._expectations, self._detections, slots, order, outcomes):
            self._take_event(changes, *event)

        rows = np.column_stack((slots["time_s"], outcomes["correction_mm"], outcomes["band_mm"]))
        judged, start = {}, 0
        for place, each in ready.items():
            stack = self._order[place]
            state, own = stack.state, rows[start : start + len(each)]
            start, state.judged_s = start + len(each), float(own[-1, 0])
            self._judged_s = max(self._judged_s, state.judged_s)
            judged[stack.key] = np.concatenate(([[0.0, state.correction_mm, state.band_mm]], own))
            _, state.correction_mm, state.band_mm = own[-1].tolist()
        return judged

    def arbitrate(self, stacks: list[Stack], changes: Changes) -> None:
        """Give these stacks' findings to their arbiters, in order of time."""
        found = [(finding, stack) for stack in stacks for finding in stack.found]
        for finding, stack in sorted(found, key=lambda pair: _precedence(pair[0])):
            arbiter = stack.state.arbiter
            if finding.name == _NEW_BASELINE:
                arbiter.forget_explanations(finding.time_s)
                continue
            arbiter.take(finding)
            if finding.is_standing:
                stacks = [*stacks, *self._name_tension_length(stack, finding.time_s)]
        for stack in stacks:
            arbiter, stack.found = stack.state.arbiter, []
            if arbiter.ended_s:
                arbiter.pass_time(stack.state.judged_s)
            changes.alarms.extend(arbiter.take_changes())

    def _mates(self, stack: Stack) -> list[Stack]:
        """The other stacks of its tension length."""
        name = stack.site.tension_length if stack.site else None
        nearest = [self.stacks[key] for key in self._arranged()[stack.key].nearest]
        return [mate for mate in nearest if name and mate.site and mate.site.tension_length == name]

    def _name_tension_length(self, stack: Stack, time_s: int) -> list[Stack]:
        """Say so where a fault shows on several stacks of one tension length. Return the other stacks."""
        name = stack.site.tension_length if stack.site else None
        if not name:
            return []
        mates = self._mates(stack)
        for kind in {alarm.kind for alarm in stack.state.arbiter.alarms.values()}:
            alarms = [
                (each.state.arbiter, alarm)
                for each in (stack, *mates)
                for alarm in each.state.arbiter.alarms.values()
                if alarm.kind == kind and KINDS[kind].scope == "tension_length"
            ]
            if kind == "slip" or len({alarm.device for _, alarm in alarms}) > 1:
                for arbiter, alarm in alarms:
                    if all(evidence.what != "tension_length" for evidence in alarm.evidence):
                        arbiter.add_evidence(alarm.number, Evidence("tension_length", time_s, text=name))
        return mates

    def _take_event(
        self, changes: Changes, place: int, which: int, is_standing: bool, time_s: float, *values: float
    ) -> None:
        stack = self._order[place]
        if which == MEASURED_BASELINE:
            *measured, due_s = values
            # A level measured for want of any baseline, or one that is already stored, is no news.
            if due_s >= 0 and not any(baseline.since_s >= due_s for baseline in stack.baselines):
                changes.baselines.append((stack.key, Baseline(int(time_s), *measured)))
        elif which == NEW_BASELINE:
            stack.found.append(Finding(int(time_s), _NEW_BASELINE, False))
        elif is_standing:
            onset_s, size_mm, limit_mm, length_mm, comparison = values
            finding = Finding.standing(
                NAMES[which], time_s, onset_s, size_mm, limit_mm, length_mm, int(comparison)
            )
            stack.found.append(finding)
        else:
            stack.found.append(Finding(int(time_s), NAMES[which], False))

    def _arranged(self) -> dict[str, Neighbours]:
        if self._neighbours is not None:
            return self._neighbours
        self._order = sorted(self.stacks.values(), key=lambda stack: stack.site.device if stack.site else "")
        self._places = {stack.key: place for place, stack in enumerate(self._order)}
        self._expectations = _joined([stack.expectation for stack in self._order])
        self._detections = _joined([stack.detection for stack in self._order])
        self._delivered = np.array([stack.delivered for stack in self._order])
        self._judged_s = max(stack.state.judged_s for stack in self._order)
        chosen = choose_neighbours({stack.key: stack.site for stack in self._order if stack.site})
        self._neighbours = {key: chosen.get(key, Neighbours()) for key in self.stacks}
        for place, stack in enumerate(self._order):
            stack.expectation, stack.detection = (
                self._expectations[place : place + 1],
                self._detections[place : place + 1],
            )
            self._connect(stack, self._neighbours[stack.key])
        return self._neighbours

    def _connect(self, stack: Stack, neighbours: Neighbours) -> None:
        own, nearest, others = stack.expectation[0], neighbours.nearest, neighbours.others
        keys = [
            *nearest,
            *[""] * (NEAREST_COUNT - len(nearest)),
            *others,
            *[""] * (OTHERS_COUNT - len(others)),
        ]
        places = [self._places.get(key, NOBODY) if key else NOBODY for key in keys]
        if own["neighbours"].tolist() != places:
            own["neighbours"], own["seen_k"] = places, np.nan
        own["is_repeated"] = [place < NEAREST_COUNT and key in others for place, key in enumerate(keys)]
        own["other_end"] = self._places[neighbours.other_end] if neighbours.other_end else NOBODY
        names = tuple(site.device for key in nearest if (site := self.stacks[key].site))
        if names != stack.state.nearest:
            stack.state.nearest = names
            learned.forget_nearest(stack.expectation)


def _joined(records: list[np.ndarray]) -> np.ndarray:
    """Joined as bytes, since numpy copies records field by field."""
    return np.concatenate([each.view("u1") for each in records]).view(records[0].dtype)


def _precedence(finding: Finding) -> tuple[int, int]:
    """At one time, a finding comes before those that it explains."""
    meaning = MEANINGS.get(finding.name)
    return finding.time_s, -len(KINDS[meaning.kind].overrides) if meaning else 0


def _ready_slots(stack: Stack, until: int) -> np.ndarray:
    """Take the stack's waiting slots up to that number."""
    open_slot = stack.checks.open_slot[0]
    if open_slot["readings"] and open_slot["number"] <= until:
        stack.waiting.append(stack.checks.close_slot(until))
    if not stack.waiting:
        return np.empty(0)
    slots = stack.waiting[0] if len(stack.waiting) == 1 else _joined(stack.waiting)
    count = int(np.searchsorted(slots["number"], until, "right"))
    stack.waiting = [slots[count:]] if count < len(slots) else []
    return slots[:count]
