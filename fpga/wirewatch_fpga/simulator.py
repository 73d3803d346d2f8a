"""Runs a cocotb bench on Verilog under Icarus, in a process of its own."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import find_libpython
from amaranth.back import verilog
from amaranth.lib import wiring
from cocotb_tools import config

from wirewatch_fpga.errors import GatewareError

TOP = "wirewatch"


def to_verilog(component: wiring.Component, name: str = TOP) -> str:
    return verilog.convert(component, name=name, emit_src=False)


class Simulator:
    """A design whose top module is TOP, compiled into `folder`. With `waves`, each run writes waves.fst."""

    def __init__(
        self,
        iverilog: Path,
        folder: Path,
        source: str,
        *,
        libraries: Sequence[Path] = (),
        waves: bool = False,
    ) -> None:
        self._iverilog = iverilog
        self._folder = folder = folder.resolve()
        self._waves = waves
        folder.mkdir(parents=True, exist_ok=True)
        recorder = f'initial begin $dumpfile("waves.fst"); $dumpvars(0, {TOP}); end' if waves else ""
        (folder / "design.v").write_text(
            f"`timescale 1ps/1ps\n{source}\nmodule recorder; {recorder} endmodule\n"
        )
        # Under later standards, Amaranth's combinational outputs stay undefined until an input changes.
        options = [
            "-g2005",
            "-DNO_ICE40_DEFAULT_ASSIGNMENTS",
            "-s",
            TOP,
            "-s",
            "recorder",
            "-o",
            "design.vvp",
        ]
        compiler = subprocess.run(
            [iverilog, *options, "design.v", *libraries], cwd=folder, capture_output=True, text=True
        )
        if compiler.returncode:
            raise GatewareError(f"Icarus Verilog cannot compile {folder / 'design.v'}:\n{compiler.stderr}")

    def run(self, bench: str, job: Any = None, name: str = "run") -> Any:
        """Run the cocotb test MODULE.FUNCTION on `job` in the subfolder `name`, and return its findings."""
        with self.running(bench, job, name):
            pass
        findings = self._folder / name / "findings.json"
        return json.loads(findings.read_text()) if findings.exists() else None

    @contextmanager
    def running(self, bench: str, job: Any, name: str, shared_files: Sequence[int] = ()) -> Iterator[None]:
        """Run the bench beside the block. Leaving the block waits for it, and raises if it failed."""
        folder = self._folder / name
        folder.mkdir(exist_ok=True)
        for stale in ("results.xml", "findings.json", "waves.fst"):
            (folder / stale).unlink(missing_ok=True)
        (folder / "job.json").write_text(json.dumps(job))
        command = [
            str(self._iverilog.with_name("vvp")),
            *("-n", "-m", config.lib_entry("vpi", "icarus"), "../design.vvp"),
            "-fst" if self._waves else "-none",
        ]
        with (
            (folder / "bench.log").open("w") as log,
            subprocess.Popen(
                command,
                cwd=folder,
                env=_environment(bench),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=shared_files,
            ) as process,
        ):
            try:
                yield
                process.wait()
            finally:
                process.kill()
        _check_results(folder)
        (folder / "job.json").unlink()


def _check_results(folder: Path) -> None:
    results = folder / "results.xml"
    log = folder / "bench.log"
    case = ElementTree.parse(results).find(".//testcase") if results.exists() else None
    if case is None:
        raise GatewareError(f"the bench did not run to its end:\n{log.read_text()[-2000:]}")
    for problem in (*case.findall("failure"), *case.findall("error")):
        raise GatewareError(f"the {case.get('name')} bench failed: {problem.get('message')} (see {log})")


def _environment(bench: str) -> dict[str, str]:
    libpython = find_libpython.find_libpython()
    if libpython is None:
        raise GatewareError(
            "cocotb needs Python's shared library. On Debian and Ubuntu, install libpython3-dev."
        )
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path),
        "PYGPI_PYTHON_BIN": sys.executable,
        "GPI_USERS": f"{libpython};{config.pygpi_entry_point()}",
        "COCOTB_TOPLEVEL": TOP,
        "COCOTB_TEST_MODULES": bench.rpartition(".")[0],
        "COCOTB_TEST_FILTER": f"^{bench}$",
        "COCOTB_REWRITE_ASSERTION_FILES": "",
    }
