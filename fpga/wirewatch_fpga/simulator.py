"""Runs a cocotb bench on Verilog under Icarus or Verilator, in a process of its own."""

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


def _compile(program: Path, folder: Path, *arguments: str | Path) -> None:
    # Verilator's own C++ compiler may lie beside it.
    environment = {**os.environ, "PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(
        [program, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    if result.returncode:
        raise GatewareError(f"{program} cannot compile {folder / 'design.v'}:\n{result.stderr[-2000:]}")


def _compile_for_icarus(iverilog: Path, folder: Path, libraries: Sequence[Path], waves: bool) -> list[str]:
    dump = f'initial begin $dumpfile("waves.fst"); $dumpvars(0, {TOP}); end' if waves else ""
    (folder / "recorder.v").write_text(f"module recorder; {dump} endmodule\n")
    # Under later standards, Amaranth's combinational outputs stay undefined until an input changes.
    options = ["-g2005", "-DNO_ICE40_DEFAULT_ASSIGNMENTS", "-s", TOP, "-s", "recorder", "-o", "design.vvp"]
    _compile(iverilog, folder, *options, "design.v", "recorder.v", *libraries)
    vvp = [str(iverilog.with_name("vvp")), "-n", "-m", config.lib_entry("vpi", "icarus")]
    return [*vvp, str(folder / "design.vvp"), "-fst" if waves else "-none"]


def _compile_for_verilator(verilator: Path, folder: Path) -> list[str]:
    # The benches touch only ports. Hiding the rest lets Verilator optimise it.
    (folder / "ports.vlt").write_text(f'`verilator_config\npublic_flat_rw -module "{TOP}" -var "*"\n')
    _compile(
        verilator,
        folder,
        *("--cc", "--exe", "--build", "--vpi", "-O3", "-Wno-fatal", "--top-module", TOP, "--prefix", "Vtop"),
        *("-LDFLAGS", f"-Wl,-rpath,{config.libs_dir} -L{config.libs_dir} -lcocotbvpi_verilator"),
        *("ports.vlt", "design.v", config.share_dir / "lib" / "verilator" / "verilator.cpp"),
    )
    return [str(folder / "obj_dir" / "Vtop")]


class Simulator:
    """A design whose top module is TOP, compiled into `folder` by `program`: iverilog or verilator.

    Only Icarus takes `libraries`, and `waves`, with which each run writes waves.fst.
    """

    def __init__(
        self, program: Path, folder: Path, source: str, *, libraries: Sequence[Path] = (), waves: bool = False
    ) -> None:
        self._folder = folder = folder.resolve()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "design.v").write_text(f"`timescale 1ps/1ps\n{source}")
        if program.name == "verilator":
            self._command = _compile_for_verilator(program, folder)
        else:
            self._command = _compile_for_icarus(program, folder, libraries, waves)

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
        with (
            (folder / "bench.log").open("w") as log,
            subprocess.Popen(
                self._command,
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
