"""Starting updates, and seeing how far each board has come."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from wirewatch.errors import InputError
from wirewatch.firmware import build_image
from wirewatch.firmware_image import FirmwareImage
from wirewatch.monitor.rollout.deliveries import find_deliveries
from wirewatch.monitor.rollout.kinds import UNANSWERED, Delivery, Target
from wirewatch.monitor.rollout.shipments import TRIAL_S, Shipments
from wirewatch.monitor.store import audit
from wirewatch.monitor.store.boards import Boards
from wirewatch.monitor.store.database import Database
from wirewatch.monitor.store.records import BoardRecord, NotFoundError
from wirewatch.monitor.store.schema import deliveries, depot, update_files
from wirewatch.monitor.updates.files import (
    FIRMWARE,
    SETTINGS,
    UpdateFile,
    find_files,
    image_title,
    read_content,
    save_file,
)
from wirewatch.monitor.updates.kinds import why_not_over_the_air
from wirewatch.monitor.updates.settings_change import encode_change
from wirewatch_core import layout
from wirewatch_core.health import ON_TRIAL


@dataclass(frozen=True)
class BoardProgress:
    """What a board runs, and its latest update, if it has had one."""

    board: str
    firmware: str | None  # None until it has reported
    shipment_id: int | None = None
    update: str = ""
    state: str = ""  # a delivery's, with "sent" divided into offered, downloading, downloaded and on trial
    percent: int = 0
    has_failed: bool = False
    is_under_way: bool = False
    changed_s: int | None = None
    detail: str = ""


class Updates:
    def __init__(self, database: Database, boards: Boards, shipments: Shipments) -> None:
        self._database = database
        self._boards = boards
        self._shipments = shipments

    def images(self) -> list[UpdateFile]:
        """Those that were flashed or sent from this depot, newest first."""
        with self._database.reading() as connection:
            return find_files(connection, update_files.c.kind == FIRMWARE)

    def image(self, file_id: str) -> FirmwareImage:
        found = [file for file in self.images() if file.file_id == file_id]
        if not found:
            raise NotFoundError(f"there is no image {file_id[:40]!r}")
        with self._database.reading() as connection:
            return FirmwareImage.parse(read_content(connection, found[0].id), f"image {file_id}")

    def installed_image(self) -> FirmwareImage:
        """This installation's modules with the newest stored bitstream, since building one takes minutes."""
        for file in self.images():
            if bitstream := self.image(file.file_id).file(layout.BITSTREAM):
                return build_image(bitstream)
        raise InputError("the depot holds no bitstream yet. Upload an image from `wirewatch update build`.")

    def add_image(self, image: FirmwareImage, *, by: str) -> None:
        """Keep it, to be sent later or to roll back to."""
        with self._database.writing() as connection:
            if not find_files(connection, update_files.c.file_id == image.id):
                self._save_image(connection, image)
                title = image_title(image.version, image.id)
                audit.record(connection, self._database.now_s(), by, "firmware stored", title)

    def send_firmware(
        self, image: FirmwareImage, *, by: str, boards: Sequence[str] = (), trial_s: int = TRIAL_S
    ) -> int:
        """Send to these boards, or else to all of ours. Return the shipment."""
        targets = self._targets(boards)
        with self._database.operation() as connection:
            payload_ids = dict.fromkeys(targets, self._save_image(connection, image))
            return self._shipments.start(connection, FIRMWARE, payload_ids, by=by, trial_s=trial_s)

    def send_settings(
        self,
        changes: Mapping[str, str],
        ca_pem: str | None = None,
        *,
        by: str,
        boards: Sequence[str] = (),
        trial_s: int = TRIAL_S,
    ) -> int:
        """Each board keeps the settings that are not given. Return the shipment."""
        content, label = encode_change(changes, ca_pem)
        targets = self._targets(boards)
        with self._database.operation() as connection:
            payload_id = save_file(connection, SETTINGS, content, label, "", self._database.now_s())
            if host := changes.get("broker_host"):
                _add_broker_name(connection, host)
            payload_ids = dict.fromkeys(targets, payload_id)
            held_back = _changes_under_way(connection, payload_id)
            return self._shipments.start(
                connection, SETTINGS, payload_ids, by=by, trial_s=trial_s, held_back=held_back
            )

    def progress(self) -> list[BoardProgress]:
        """For each of our boards in service, by name. An update under way is shown before a later one."""
        is_update = deliveries.c.kind.in_([FIRMWARE, SETTINGS])
        latest_ids = sa.select(sa.func.max(deliveries.c.id)).where(is_update).group_by(deliveries.c.board)
        shown = sa.or_(deliveries.c.id.in_(latest_ids), sa.and_(is_update, deliveries.c.state == "sent"))
        with self._database.reading() as connection:
            found = find_deliveries(connection, shown)
            payload_ids = {delivery.payload_id for delivery in found}
            files = {file.id: file for file in find_files(connection, update_files.c.id.in_(payload_ids))}
        found.sort(key=lambda delivery: (delivery.state == "sent", -(delivery.counter or 0)))
        of_board = {delivery.board: delivery for delivery in found}
        return [_progress(board, of_board.get(board.name), files) for board in self.our_boards()]

    def our_boards(self) -> list[BoardRecord]:
        return [board for board in self._boards.all() if board.role == "device" and not board.revoked]

    def _targets(self, names: Sequence[str]) -> list[Target]:
        if unknown := set(names) - {board.name for board in self._boards.all()}:
            raise NotFoundError(f"no site in service has the board {min(unknown)[:64]!r}")
        if not (names := names or [board.name for board in self.our_boards()]):
            raise InputError("no board has been flashed from this depot")
        return [Target(name) for name in names]

    def _save_image(self, connection: sa.Connection, image: FirmwareImage) -> int:
        now_s = self._database.now_s()
        return save_file(connection, FIRMWARE, image.content, image.version, image.hardware, now_s)


def _changes_under_way(connection: sa.Connection, payload_id: int) -> dict[Target, str]:
    """A new shipment replaces an unfinished one, and the board would silently miss that change."""
    other = sa.and_(deliveries.c.kind == SETTINGS, deliveries.c.payload_id != payload_id)
    return {
        each.target: f"it has yet to take the settings of shipment {each.shipment_id}. Wait, or cancel that"
        for each in find_deliveries(connection, other, deliveries.c.state.in_(UNANSWERED))
    }


def _add_broker_name(connection: sa.Connection, host: str) -> None:
    """The broker's certificate must hold the name. `flash` still uses the monitor's own address."""
    broker = connection.execute(sa.select(depot.c.broker)).scalar_one()
    connection.execute(
        depot.update().values(broker={**broker, "names": sorted({*broker.get("names", []), host})})
    )


def _progress(
    board: BoardRecord, delivery: Delivery | None, files: Mapping[int, UpdateFile]
) -> BoardProgress:
    health = board.health or {}
    firmware = board.firmware and image_title(board.firmware, health.get("image"))
    if delivery is None:
        return BoardProgress(board.name, firmware, detail=(health and why_not_over_the_air(health)) or "")
    file = files.get(delivery.payload_id or 0)
    state: str = delivery.state
    percent = (
        100 * delivery.progress // file.size if file and state == "sent" else 100 * (state == "confirmed")
    )
    if state == "sent" and (health.get("install_counter"), health.get("install_stage")) == (
        delivery.counter,
        ON_TRIAL,
    ):
        state = "on trial"
    elif state == "sent":
        state = "downloaded" if percent == 100 else "downloading" if delivery.progress else "offered"
    return BoardProgress(
        board=board.name,
        firmware=firmware,
        shipment_id=delivery.shipment_id,
        update=f"{file.kind} {file.title}" if file else "rollback",
        state=state,
        percent=percent,
        has_failed=delivery.has_failed,
        is_under_way=delivery.state == "sent",
        changed_s=delivery.changed_s,
        detail=delivery.detail,
    )
