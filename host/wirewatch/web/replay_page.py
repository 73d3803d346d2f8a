"""The page that `replay` writes for a manager: one file that needs no server and no network."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import partial
from importlib import resources
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote

from wirewatch.alarms import Alarm, StackStatus, describe
from wirewatch.alarms.kinds import KINDS
from wirewatch.durations import DAY_S, HOUR_S
from wirewatch.files import replacing
from wirewatch.readings.log import ReadingSpan
from wirewatch.replay import Replay
from wirewatch.sites import Site
from wirewatch.web.templating import environment
from wirewatch.web.wording import moment
from wirewatch.work import Work

PAGE_NAME = "report.html"
# With more stacks the page would be too large to send, so it refers to the plots beside it.
MOST_EMBEDDED_PLOTS = 100

_MOST_TICKS = 13


@dataclass(frozen=True)
class ReplayedStack:
    device: str
    site: Site | None
    span: ReadingSpan
    status: StackStatus
    alarms: list[Alarm]
    work: Sequence[Work]

    @property
    def faults(self) -> list[Alarm]:
        return [alarm for alarm in self.alarms if alarm.kind != "offline"]

    @property
    def standing(self) -> list[Alarm]:
        return [alarm for alarm in self.alarms if alarm.cleared_s is None]

    @property
    def state(self) -> str:
        """At the end of the period."""
        if self.standing:
            return "silent" if all(alarm.kind == "offline" for alarm in self.standing) else "alarm"
        return "learning" if self.status.learning else "healthy"


def write_page(
    folder: Path,
    result: Replay,
    spans: Mapping[str, ReadingSpan],
    sites: Mapping[str, Site],
    work: Mapping[str, Sequence[Work]],
    *,
    zone: tzinfo,
    heights: bool,
    plots: bool,
) -> Path:
    """`plots` says whether DEVICE.png has been written in `folder`."""
    stacks = [
        ReplayedStack(name, sites.get(name), spans[name], status, result.alarms_of(name), work.get(name, ()))
        for name, status in result.statuses.items()
    ]
    stacks.sort(key=lambda each: (each.site.line or "", each.site.km or 0) if each.site else ("", 0))
    first_s, last_s = (
        min(span.first_s for span in spans.values()),
        max(span.last_s for span in spans.values()),
    )

    def plot_address(device: str) -> str:
        if len(stacks) > MOST_EMBEDDED_PLOTS:
            return quote(f"{device}.png")
        return "data:image/png;base64," + b64encode((folder / f"{device}.png").read_bytes()).decode()

    parts = environment.get_template("replay_page.html").generate(
        style=resources.files("wirewatch.web").joinpath("static/style.css").read_text("utf-8"),
        stacks=stacks,
        kinds=Counter(alarm.kind for stack in stacks for alarm in stack.faults).most_common(),
        KINDS=KINDS,
        first_s=first_s,
        last_s=last_s,
        zone=zone,
        ticks=list(_ticks(first_s, last_s, zone)),
        share=lambda time_s: round(100 * min(max((time_s - first_s) / max(1, last_s - first_s), 0), 1), 2),
        when=partial(moment, zone=zone),
        describe=partial(describe, zone=zone, heights=heights),
        plot_address=plot_address if plots else None,
    )
    with replacing(folder / PAGE_NAME) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(parts)
    return folder / PAGE_NAME


def _ticks(first_s: int, last_s: int, zone: tzinfo) -> Iterator[tuple[int, str]]:
    """The starts of some days, months or years, whichever suits the period."""
    days = (last_s - first_s) / DAY_S
    layout = "%d %b" if days < 100 else "%b %Y" if days < 1500 else "%Y"
    times_s = range(first_s, last_s, HOUR_S if days < 100 else DAY_S)
    labelled = ((time_s, datetime.fromtimestamp(time_s, zone).strftime(layout)) for time_s in times_s)
    starts = [later for earlier, later in pairwise(labelled) if later[1] != earlier[1]]
    yield from starts[:: 1 + len(starts) // _MOST_TICKS]
