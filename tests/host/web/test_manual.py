from tests.manual import run_as_user, shown_commands


def test_the_commands_of_the_dashboard_page_run(rig, tmp_path):
    rig.run(600, broken=["n2"])
    script = "\n".join(["set -e", *shown_commands("docs/dashboard.md")]).replace(
        "http://127.0.0.1:8080", rig.url
    )
    printed = run_as_user(f"export no_proxy=127.0.0.1\n{script}", tmp_path, input="correct horse battery\n")
    assert "prometheus: viewer, no password\n  token 1: metrics" in printed
    assert rig.accounts.check_password("night-shift", "correct horse battery").role == "operator"
    assert rig.depot.alarms.get(1).acknowledged_by == "night-shift"
    assert (tmp_path / "report/report.html").exists()
