import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from wirewatch.errors import InputError, SetupError
from wirewatch.web.accounts import LINK_LIFETIME_S, SESSION_LIFETIME_S, Accounts, User, schema

PASSWORD = "correct horse battery"


def secret_of(path):
    return path.rpartition("/")[2]


@pytest.fixture
def now():
    return [1_800_000_000]


@pytest.fixture
def accounts(tmp_path, now):
    accounts = Accounts(tmp_path, clock=lambda: now[0])
    accounts.add_user("day-shift", "viewer", PASSWORD)
    return accounts


def test_only_the_right_password_signs_in(accounts):
    accounts.add_user("script", "viewer")
    assert accounts.check_password("Day-Shift", PASSWORD) == User("day-shift", "viewer", True)
    assert accounts.check_password("day-shift", PASSWORD.upper()) is None
    assert accounts.check_password("nobody", PASSWORD) is None
    assert accounts.check_password("script", "") is None


def test_an_accent_matches_however_the_keyboard_spells_it(accounts):
    accounts.set_password("day-shift", "cat\u00e9naire du nord")
    assert accounts.check_password("day-shift", "cate\u0301naire du nord")


def test_the_file_is_private_and_holds_no_secret(accounts, tmp_path):
    secrets = [PASSWORD, accounts.open_session("day-shift"), accounts.create_token("day-shift", "x")]
    secrets.append(secret_of(accounts.invitation_path("day-shift")))
    path = tmp_path / "accounts.db"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert [secret for secret in secrets if secret.encode() in path.read_bytes()] == []


def test_sessions_and_links_expire_but_tokens_do_not(accounts, now):
    session, token = accounts.open_session("day-shift"), accounts.create_token("day-shift", "x")
    link = secret_of(accounts.sign_in_path("day-shift"))
    now[0] += LINK_LIFETIME_S
    with pytest.raises(InputError, match="expired"):
        accounts.redeem_sign_in(link)
    assert accounts.user_of("session", session)
    now[0] += SESSION_LIFETIME_S
    assert accounts.user_of("session", session) is None
    assert accounts.user_of("token", token)


def test_a_secret_serves_only_its_own_purpose(accounts):
    invitation = secret_of(accounts.invitation_path("day-shift"))
    assert accounts.user_of("session", invitation) is None
    assert accounts.user_of("token", accounts.open_session("day-shift")) is None
    with pytest.raises(InputError):
        accounts.redeem_first_operator(invitation, "chief", PASSWORD)


def test_a_new_password_ends_sessions_and_removal_ends_tokens(accounts):
    session, token = accounts.open_session("day-shift"), accounts.create_token("day-shift", "x")
    accounts.set_password("day-shift", "another long password")
    assert accounts.user_of("session", session) is None
    assert accounts.user_of("token", token)
    accounts.remove_user("day-shift")
    accounts.add_user("day-shift", "operator")
    assert accounts.user_of("token", token) is None


def test_a_refused_form_does_not_spend_its_link(accounts):
    link = secret_of(accounts.first_operator_path())
    for name, password, reason in [
        ("chief", "short", "10 to 200"),
        ("a/b", PASSWORD, "no user name"),
        ("DAY-SHIFT", PASSWORD, "already"),
    ]:
        with pytest.raises(InputError, match=reason):
            accounts.redeem_first_operator(link, name, password)
    accounts.redeem_first_operator(link, "chief", PASSWORD)
    assert accounts.has_administrator()


def test_first_operator_links_end_once_there_is_one(accounts):
    link = secret_of(accounts.first_operator_path())
    accounts.set_role("day-shift", "administrator")
    with pytest.raises(InputError, match="has been used"):
        accounts.redeem_first_operator(link, "chief", PASSWORD)


def test_a_new_password_link_ends_the_old_one(accounts):
    old, new = (secret_of(accounts.invitation_path("day-shift")) for _ in range(2))
    with pytest.raises(InputError, match="replaced"):
        accounts.redeem_invitation(old, PASSWORD)
    assert accounts.redeem_invitation(new, PASSWORD) == "day-shift"


@pytest.mark.parametrize(("name", "typed"), [("Åse", "åse"), ("Åse", "A\u030aSE"), ("Weiß", " WEISS ")])
def test_a_name_is_the_same_in_any_letter_case(accounts, name, typed):
    accounts.add_user(name, "viewer", PASSWORD)
    assert accounts.check_password(typed, PASSWORD).name == name
    with pytest.raises(InputError, match=f"already a user '{name}'"):
        accounts.add_user(typed, "operator")


def test_version_1_opens_whole_and_a_newer_one_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "accounts.db")) as database:
        database.executescript(Path(__file__).with_name("accounts-v1.sql").read_text())
    accounts = Accounts(tmp_path, clock=lambda: 1798896900)
    assert accounts.check_password("Chief", PASSWORD) == User("chief", "administrator", True)
    assert accounts.user_of("token", "ww_sample").name == "chief"
    assert accounts.user_of("session", "ww_session").name == "Åse"
    assert accounts.user_of("invitation", "ww_older") is None
    assert accounts.redeem_invitation("ww_newer", PASSWORD) == "åse"
    assert [accounts.user(name).role for name in ("Åse", "åse")] == ["viewer", "administrator"]
    accounts.create_token("chief", "next")
    assert [token.id for token in accounts.tokens()] == [1, 7]

    with sa.create_engine(f"sqlite:///{tmp_path}/accounts.db", poolclass=sa.NullPool).begin() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '99'")
    with pytest.raises(SetupError, match=r"version 99.*Upgrade"):
        Accounts(tmp_path)


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "accounts.db").write_text("These are not accounts.")
    with pytest.raises(SetupError, match=r"accounts\.db: file is not a database"):
        Accounts(tmp_path)
