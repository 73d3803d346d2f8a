import os
import signal
import subprocess
import sys

from tests.host.monitor.servers import eventually


def test_ctrl_c_leaves_no_temporary_folder(tmp_path):
    """With no script, Yosys waits for one on its standard input."""
    program = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from wirewatch_fpga.toolchain import run_tool; run_tool('yosys', '.')"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, env=environment, process_group=0
    ) as build:
        eventually(lambda: list(tmp_path.glob("**/yowasp_*")))
        os.killpg(build.pid, signal.SIGINT)
        assert build.wait() != 0
    assert list(tmp_path.iterdir()) == []
