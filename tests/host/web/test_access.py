"""Who gets in, and who may do what."""

import re

import httpx
import pytest

from wirewatch.monitor.depot import Depot
from wirewatch.monitor.service import Monitor
from wirewatch.web.access import SignInThrottle
from wirewatch.web.accounts import Accounts
from wirewatch.web.app import start_message
from wirewatch.web.serving import serving

PASSWORD = "correct horse battery"
PAGES = [
    *(
        "/",
        "/alarms",
        "/alarms/1",
        "/sites",
        "/sites/1",
        "/devices/n1",
        "/models",
        "/shipments/1",
        "/outlook",
    ),
    *(
        "/report",
        "/system",
        "/system/settings",
        "/system/users",
        "/system/audit",
        "/system/updates",
        "/docs",
        "/account",
        "/frame",
    ),
]


def calls(client):
    """Every documented call, with its path filled in."""
    paths = client.get("/openapi.json").json()["paths"]
    return [(method.upper(), re.sub(r"\{.*?\}", "1", path)) for path in paths for method in paths[path]]


def csrf_header(client):
    return {"X-CSRF-Token": re.search(r'csrf-token" content="(\w+)"', client.get("/").text)[1]}


@pytest.fixture
def stranger(rig):
    with rig.client() as client:
        yield client


def test_a_stranger_gets_nothing_but_healthz(stranger):
    allowed = [call for call in calls(stranger) if stranger.request(*call, json={}).status_code != 401]
    assert allowed == [("GET", "/healthz")]
    assert stranger.get("/live-status").status_code == 401
    for path in PAGES:
        assert stranger.get(path).headers["Location"].startswith("/sign-in"), path


def test_a_new_depot_says_that_nothing_is_watched(tmp_path):
    with (
        Depot(tmp_path, create=True) as depot,
        Monitor(depot, broker=None) as monitor,
        serving(monitor, port=0) as url,
        httpx.Client(base_url=url, follow_redirects=True, timeout=60, trust_env=False) as client,
    ):
        assert "Nothing is being watched" in client.get(Accounts(tmp_path).sign_in_path("chief")).text
        missing = [path for path in PAGES if client.get(path).status_code != 200]
        assert missing == ["/alarms/1", "/sites/1", "/devices/n1", "/shipments/1"]

        (tmp_path / "outlook").mkdir()
        (tmp_path / "outlook/weather.csv").write_text("date,warning\n2026-03-31,1\n")
        assert "probability" in client.get("/outlook").text
        assert client.get("/").status_code == 200


def test_a_viewer_changes_nothing_but_their_own_tokens(rig):
    rig.accounts.add_user("chief", "operator")
    operators_token = rig.accounts.create_token("chief", "x")
    with rig.client("visitor", "viewer") as viewer:
        changes = [call for call in calls(viewer) if call[0] != "GET"]
        allowed = [call for call in changes if viewer.request(*call, json={}).status_code != 403]
        assert allowed == [("POST", "/api/v1/tokens"), ("DELETE", "/api/v1/tokens/1")]
        assert [token["user"] for token in viewer.get("/api/v1/tokens").json()] == ["visitor"]
        assert viewer.delete(f"/api/v1/tokens/{rig.accounts.tokens()[0].id}").status_code == 404
        assert rig.accounts.user_of("token", operators_token)
        assert viewer.get("/api/v1/users").status_code == viewer.get("/system/users").status_code == 403
        assert "data-api" not in viewer.get("/sites/1").text


def test_a_session_needs_its_csrf_token_and_ends_on_signing_out(rig, stranger):
    rig.accounts.add_user("chief", "operator", PASSWORD)
    signed_in = stranger.post("/api/v1/session", json={"name": "chief", "password": PASSWORD})
    assert "HttpOnly" in signed_in.headers["Set-Cookie"]
    assert "SameSite=lax" in signed_in.headers["Set-Cookie"]

    retire = "/api/v1/sites/1/retire"
    assert stranger.post(retire).status_code == 403
    assert stranger.post(retire, headers={"X-CSRF-Token": "0" * 64}).status_code == 403
    assert (
        stranger.post(retire, headers={**csrf_header(stranger), "Sec-Fetch-Site": "same-site"}).status_code
        == 403
    )
    assert not rig.depot.sites.get(1).retired
    assert stranger.post(retire, headers=csrf_header(stranger)).status_code == 200

    cookies = dict(stranger.cookies)
    stranger.delete("/api/v1/session", headers=csrf_header(stranger))
    stranger.cookies.update(cookies)
    assert stranger.get("/api/v1/sites").status_code == 401


def test_guessing_is_slowed(rig, stranger):
    rig.accounts.add_user("chief", "operator", PASSWORD)
    rig.accounts.add_user("deputy", "operator", PASSWORD)

    def status(name, password):
        return stranger.post("/api/v1/session", json={"name": name, "password": password}).status_code

    assert {status("chief", "wrong") for _ in range(SignInThrottle.TRIES_PER_NAME)} == {403}
    assert status("CHIEF", PASSWORD) == 429
    assert status("deputy", PASSWORD) == 200


def test_a_sign_in_link_works_once(rig, stranger):
    link = rig.accounts.sign_in_path("demo")
    assert "Overview" in stranger.get(link, follow_redirects=True).text
    assert stranger.get(link).status_code == 303  # its owner may click it again
    stranger.cookies.clear()
    assert stranger.get(link).status_code == 410


@pytest.mark.parametrize(
    "then", ["//example.org", "/\\example.org", "javascript:alert(1)", "/\t/example.org"]
)
def test_signing_in_leads_only_to_our_own_pages(stranger, then):
    assert 'data-then="/"' in stranger.get("/sign-in", params={"then": then}).text


def test_the_start_message_offers_a_link_only_until_there_is_an_administrator(rig):
    assert f"{rig.url}/first-operator/" in start_message(rig.depot.data_dir, rig.url)
    rig.accounts.add_user("chief", "administrator", PASSWORD)
    assert start_message(rig.depot.data_dir, rig.url) == f"Dashboard: {rig.url}"


def test_an_administrator_cannot_lock_everybody_out(api):
    assert api.delete("/users/Night-Shift").status_code == 422
    assert api.put("/users/night-shift/role", json={"role": "viewer"}).status_code == 422
    assert api.get("/users").json() == [
        {"name": "night-shift", "role": "administrator", "has_password": False}
    ]


def test_an_operator_acts_but_manages_no_users(rig):
    rig.accounts.add_user("chief", "administrator")
    rig.accounts.create_token("chief", "x")
    with rig.client("night-shift", "operator") as operator:
        about_users = [call for call in calls(operator) if call[1].startswith("/api/v1/users")]
        assert [operator.request(*call, json={}).status_code for call in about_users] == [403] * 5
        assert [token["user"] for token in operator.get("/api/v1/tokens").json()] == ["night-shift"]
        assert "/system/users" not in operator.get("/system").text
        assert operator.post("/api/v1/sites/1/retire").status_code == 200


def test_tokens_and_passwords_are_audited(rig, api, stranger):
    link = api.post("/users", json={"name": "Åse", "role": "viewer"}).json()["link"]
    stranger.post("/api/v1/invitation", json={"link": link.rpartition("/")[2], "password": PASSWORD})
    headers = csrf_header(stranger)
    stranger.post("/api/v1/tokens", json={"label": "planning"}, headers=headers)
    stranger.put("/api/v1/password", json={"current": PASSWORD, "password": PASSWORD * 2}, headers=headers)
    api.delete(f"/tokens/{rig.accounts.tokens()[-1].id}")
    assert [(event.by, event.action, event.detail) for event in rig.depot.audit.find(limit=6)][::-1] == [
        ("night-shift", "user added", "Åse as viewer"),
        ("night-shift", "password link made", "for Åse"),
        ("Åse", "password set", "for Åse, at a link"),
        ("Åse", "token created", "for Åse: planning"),
        ("Åse", "password set", "for Åse"),
        ("night-shift", "token revoked", "of Åse: planning"),
    ]
