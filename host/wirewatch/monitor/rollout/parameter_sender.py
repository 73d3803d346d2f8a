"""Carries parameter updates to devices, and takes their answers from health reports."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from wirewatch.monitor.rollout.deliveries import settle
from wirewatch.monitor.rollout.parameters import ParameterUpdate
from wirewatch.monitor.store.boards import next_update_counter
from wirewatch.monitor.store.credentials import Keys
from wirewatch.monitor.store.database import change
from wirewatch.monitor.store.schema import deliveries, logins, models, sites
from wirewatch.monitor.store.sites import set_model
from wirewatch_core.health import NOT_READ
from wirewatch_core.topics import PARAMETERS, topic
from wirewatch_core.update import encode_update

Outgoing = tuple[str, bytes]  # topic, payload

_SENT = (
    sa.select(deliveries, sites.c.channel, logins.c.nonce, models.c.version, models.c.block)
    .join(sites, sites.c.id == deliveries.c.site_id)
    .join(logins, logins.c.name == sites.c.board)
    .outerjoin(models, models.c.id == deliveries.c.payload_id)
    .where(deliveries.c.kind == ParameterUpdate.name, deliveries.c.state == "sent", ~logins.c.revoked)
)


@dataclass
class _Offer:
    row: sa.Row
    counter: int
    refusals: int = 0


class ParameterSender:
    """Nothing is retained at the broker. A device reports its health whenever it connects, and is then
    sent any update that it lacks."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._offers: dict[int, _Offer] = {}

    def refresh(self, connection: sa.Connection) -> list[Outgoing]:
        """Return the updates that have become due."""
        former, self._offers, due = self._offers, {}, []
        for row in connection.execute(_SENT):
            offer = former.get(row.site_id)
            if offer is None or (offer.row.id, offer.row.nonce) != (row.id, row.nonce):
                offer = _Offer(row, row.counter)
                due.append(self._update(offer))
            self._offers[row.site_id] = offer
        return due

    def hear(
        self, connection: sa.Connection, site_id: int, health: dict[str, Any], now_s: int
    ) -> list[Outgoing]:
        """Take a health report as it concerns this site, and return any update that it still lacks."""
        counter, version = health["update_counter"] or 0, health["parameter_version"]
        change(connection, sites, site_id, device_version=version)
        offer = self._offers.get(site_id)
        if offer is None:
            return []
        if health["encoder"] == NOT_READ:
            return self._settle(connection, offer, now_s, NOT_READ)
        if counter >= offer.counter and version == (offer.row.version or 0):
            return self._settle(connection, offer, now_s, None)
        # The first refusal that is heard may be of an earlier update.
        offer.refusals += bool(health["refusal"]) or counter >= offer.counter
        if offer.refusals > 1:
            return self._settle(connection, offer, now_s, health["refusal"] or "it runs other parameters")
        if counter >= offer.counter:
            offer.counter = next_update_counter(connection, offer.row.board, now_s)
            change(connection, deliveries, offer.row.id, counter=offer.counter)
        return [self._update(offer)]

    def _settle(
        self, connection: sa.Connection, offer: _Offer, now_s: int, refusal: str | None
    ) -> list[Outgoing]:
        settle(connection, offer.row.id, now_s, "refused" if refusal else "confirmed", refusal or "")
        if refusal:  # the site goes back to the model that its board still runs
            set_model(connection, offer.row.site_id, offer.row.previous_payload_id)
        del self._offers[offer.row.site_id]
        return []

    def _update(self, offer: _Offer) -> Outgoing:
        device = offer.row.board
        key = self._keys.update_key(device, offer.row.nonce)
        update = encode_update(device, key, offer.counter, offer.row.block or b"", offer.row.channel)
        return topic(device, PARAMETERS), update
