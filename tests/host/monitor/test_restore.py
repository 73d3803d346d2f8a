"""A restore gives nobody back the access that they have lost."""

import zipfile
from pathlib import Path

import pytest

from tests.host.monitor.rig import BY, add_sites
from tests.host.monitor.test_commands import wirewatch
from wirewatch.backup import back_up, restore
from wirewatch.monitor.depot import Depot
from wirewatch.web.accounts import Accounts

PASSWORD = "correct horse battery"
# Release 0.1.0 wrote it, with a break whose message was still waiting. Never make it again.
RELEASED = Path(__file__).with_name("backup-version-1.zip")


@pytest.fixture
def saved(depot, tmp_path):
    add_sites(depot, "a")
    accounts = Accounts(depot.data_dir)
    for name in ("leaver", "demoted"):
        accounts.add_user(name, "administrator", PASSWORD)
    secrets = {name: accounts.create_token(name, "x") for name in ("leaver", "demoted")}
    secrets["session"] = accounts.open_session("leaver")
    back_up(depot, tmp_path / "backup.zip")
    return accounts, tmp_path / "backup.zip", secrets


def test_removals_revocations_and_new_passwords_stand(depot, saved):
    accounts, backup, secrets = saved
    accounts.remove_user("leaver")
    accounts.revoke_token(accounts.tokens()[0].id)
    accounts.set_role("demoted", "viewer")
    accounts.set_password("demoted", PASSWORD * 2)
    accounts.add_user("newcomer", "operator")
    assert "stay as they are" in wirewatch("restore", backup, "--data", depot.data_dir)
    assert [(user.name, user.role) for user in accounts.users()] == [
        ("demoted", "viewer"),
        ("newcomer", "operator"),
    ]
    assert accounts.check_password("demoted", PASSWORD) is None
    assert [accounts.user_of("token", secrets[name]) for name in ("leaver", "demoted")] == [None, None]

    assert "demoted, leaver" in wirewatch("restore", backup, "--with-accounts", "--data", depot.data_dir)
    assert accounts.user_of("token", secrets["leaver"])
    assert accounts.user_of("session", secrets["session"]) is None
    assert len(list(depot.data_dir.glob("before-restore-*.zip"))) == 2


def test_removing_every_user_stands_too(depot, saved):
    accounts, backup, _ = saved
    for user in accounts.users():
        accounts.remove_user(user.name)
    restore(depot, backup, by=BY)
    assert accounts.users() == []


@pytest.mark.parametrize("mishap", [Path.unlink, lambda path: path.write_text("These are not accounts.")])
def test_lost_accounts_come_from_the_backup(depot, saved, mishap):
    accounts, backup, _ = saved
    mishap(depot.data_dir / "accounts.db")
    assert restore(depot, backup, by=BY).users == ["demoted", "leaver"]
    assert accounts.check_password("leaver", PASSWORD)
    assert accounts.tokens() == []


def test_a_new_server_gets_the_tokens_only_on_request(saved, tmp_path):
    _, backup, secrets = saved
    said = wirewatch("restore", backup, "--data", tmp_path / "new")
    assert "no longer work: x of leaver, x of demoted" in said
    assert Accounts(tmp_path / "new").user_of("token", secrets["leaver"]) is None
    wirewatch("restore", backup, "--with-accounts", "--data", tmp_path / "new")
    assert Accounts(tmp_path / "new").user_of("token", secrets["leaver"]).name == "leaver"


def test_a_released_backup_restores_whole(tmp_path, either_database):
    assert "accounts.db" in zipfile.ZipFile(RELEASED).namelist()
    with Depot(tmp_path / "new", either_database, create=True) as depot:
        assert restore(depot, RELEASED, by=BY).users == ["chief"]
        accounts = Accounts(depot.data_dir)
        assert accounts.check_password("chief", PASSWORD).role == "administrator"
        assert [alarm.kind for alarm in depot.alarms.find()] == ["break"]
        assert [(each.name, each.section, each.waiting) for each in depot.channels.all()] == [
            ("crew", "every line", 1),
            ("control", "every line", 1),
        ]
        (shipment,) = depot.shipments.all()
        assert (shipment.state, shipment.counts) == ("trial", {"sent": 1, "waiting": 1})
        depot.shipments.release(shipment.id, by=BY)
        assert all(record.model_version for record in depot.sites.all())

        accounts.remove_user("chief")
        restore(depot, RELEASED, by=BY)
        assert accounts.users() == []
        assert [each.waiting for each in depot.channels.all()] == [1, 1]
