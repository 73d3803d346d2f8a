"""Gives the built-in broker a new CA, in an order that cuts no board off."""

import json
from pathlib import Path

import sqlalchemy as sa

from wirewatch.errors import InputError
from wirewatch.monitor.rollout.deliveries import find_deliveries
from wirewatch.monitor.store import audit
from wirewatch.monitor.store.credentials import Keys, add_next_ca, use_next_ca
from wirewatch.monitor.store.database import Database
from wirewatch.monitor.store.schema import deliveries, depot, logins
from wirewatch.monitor.updates.files import SETTINGS, read_content
from wirewatch.monitor.updates.fleet import Updates

_NAMES_SHOWN = 5


class CaRenewal:
    def __init__(self, database: Database, updates: Updates, data_dir: Path) -> None:
        self._database = database
        self._updates = updates
        self._data_dir = data_dir

    def begin(self, *, by: str, trial_s: int) -> int | None:
        """Make the next CA, unless there is one. Send both CAs to the boards that lack it, if any do."""
        if not self._keys().next_ca_pem:
            add_next_ca(self._data_dir)
            self._record(by, "next CA made")
        keys = self._keys()
        lacking = self._boards_without(keys.next_ca_pem)
        if not lacking:
            return None
        return self._updates.send_settings({}, keys.ca_pem, by=by, boards=lacking, trial_s=trial_s)

    def switch(self, *, by: str, others_are_ready: bool = False) -> None:
        """The broker uses the new CA from the monitor's next start."""
        next_ca_pem = self._keys().next_ca_pem
        if not next_ca_pem:
            raise InputError("there is no new CA. Run `wirewatch update ca begin` first.")
        if lacking := self._boards_without(next_ca_pem):
            raise InputError(
                f"these boards do not trust the new CA yet: {_listed(lacking)}. Wait, or run "
                "`wirewatch update ca begin` again, or revoke those that are no longer used."
            )
        if not others_are_ready and (others := self._clients(logins.c.role != "device")):
            raise InputError(
                f"these loggers and readers also need the new CA: {_listed(others)}. Give each the ca.pem "
                "that `wirewatch devices enrol` now writes. Then add --others-are-ready."
            )
        use_next_ca(self._data_dir)
        self._record(by, "CA changed")

    def finish(self, *, by: str, trial_s: int) -> int:
        """Send the new CA alone, so that boards no longer trust the old one."""
        keys = self._keys()
        if keys.next_ca_pem:
            raise InputError("the broker still uses the old CA. Run `wirewatch update ca switch` first.")
        return self._updates.send_settings({}, keys.ca_pem, by=by, trial_s=trial_s)

    def _keys(self) -> Keys:
        with self._database.reading() as connection:
            if connection.execute(sa.select(depot.c.broker)).scalar_one().get("external"):
                raise InputError("this depot uses your own broker. Use `wirewatch update settings --ca`.")
        return Keys(self._data_dir)

    def _clients(self, condition: sa.ColumnElement[bool]) -> list[str]:
        query = sa.select(logins.c.name).where(condition, ~logins.c.revoked).order_by(logins.c.name)
        with self._database.reading() as connection:
            return list(connection.scalars(query))

    def _boards_without(self, ca_pem: str) -> list[str]:
        """Those whose last confirmed CA file does not hold this one."""
        with self._database.reading() as connection:
            confirmed = find_deliveries(
                connection, deliveries.c.kind == SETTINGS, deliveries.c.state == "confirmed"
            )
            payload_ids = {each.payload_id for each in confirmed if each.payload_id}
            sent = {each: json.loads(read_content(connection, each))["ca_pem"] for each in payload_ids}
        trusted = {
            each.board: pem
            for each in sorted(confirmed, key=lambda delivery: delivery.id)
            if (pem := sent.get(each.payload_id or 0))
        }
        return [
            board.name for board in self._updates.our_boards() if ca_pem not in trusted.get(board.name, "")
        ]

    def _record(self, by: str, action: str) -> None:
        with self._database.writing() as connection:
            audit.record(connection, self._database.now_s(), by, action, "for the built-in broker")


def _listed(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + f" and {more} more" * (more > 0)
