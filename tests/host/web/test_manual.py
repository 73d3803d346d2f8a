from tests.manual import code_blocks, run_as_user, shown_commands

PAGE = "docs/api.md"


def test_the_commands_of_the_users_report_and_api_pages_run(rig, tmp_path):
    rig.run(600, broken=["n2"])
    (example,) = code_blocks(PAGE, "python")
    (tmp_path / "example.py").write_text(example.replace("http://127.0.0.1:8080", rig.url))
    commands = [*shown_commands("docs/users.md"), *shown_commands("docs/report.md"), *shown_commands(PAGE)]
    script = "\n".join(["set -e", *commands, "no_proxy=127.0.0.1 python example.py"])
    printed = run_as_user(script, tmp_path, input="correct horse battery\n")
    assert "prometheus: viewer, no password\n  token 1: metrics" in printed
    assert rig.accounts.check_password("night-shift", "correct horse battery").role == "operator"
    assert (tmp_path / "report/report.html").exists()
    assert "n2 break" in printed
    assert rig.alarm("n2").acknowledged_by == "night-shift"
