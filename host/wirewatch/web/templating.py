"""The Jinja environment of the pages and of the report."""

import jinja2

from wirewatch.sites import TENSIONERS
from wirewatch.web import alarm_lists, wording

environment = jinja2.Environment(
    loader=jinja2.PackageLoader("wirewatch.web"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
environment.filters.update(
    amount=wording.amount,
    counted=wording.counted,
    duration=wording.duration,
    extent=wording.extent,
    in_page_terms=wording.in_page_terms,
    in_zone=wording.in_zone,
    message=wording.message,
    movement=wording.movement,
    outlook_days=wording.outlook_days,
    percent=wording.percent,
    place=wording.place,
    position=wording.position,
    sentence=wording.sentence,
    sites_of=lambda alarms, sites: [sites[alarm.site_id] for alarm in alarms],
    version=wording.version,
)
environment.tests.update(shelved=alarm_lists.is_shelved)
environment.globals.update(
    OPTION_LABELS=wording.OPTION_LABELS, STATE_NAMES=wording.STATE_NAMES, TENSIONERS=TENSIONERS
)
