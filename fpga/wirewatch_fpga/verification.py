"""Runs the benches on recorded and random updates, spread over the processor's cores."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from wirewatch_fpga.datapath import Datapath
from wirewatch_fpga.port import AcceleratorCore
from wirewatch_fpga.simulator import Simulator, to_verilog
from wirewatch_fpga.stimulus import UpdateSequence, random_runs
from wirewatch_fpga.toolchain import CELL_MODELS

DATAPATH_BENCH = "wirewatch_fpga.benches.datapath.datapath"
PINS_BENCH = "wirewatch_fpga.benches.pins.pins"

# Makes the runs of one simulator process. A long soak would not fit in memory all at once.
Shard = Callable[[], Iterable[UpdateSequence]]


@dataclass
class VerificationResult:
    """Only the datapath's bench counts cycles and special cases."""

    updates: int = 0
    cycles_per_update: int = 0
    reached: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Verifier:
    """Each check raises GatewareError at the first result that differs from the core's.

    Given `verilator`, the datapath's bench runs on that: many times faster, once it has compiled.
    """

    iverilog: Path
    folder: Path
    seed: int = 0
    waves: bool = False
    advance: Callable[[int], object] = lambda update_count: None
    verilator: Path | None = None

    def check_datapath(
        self, random_updates: int, recorded: Sequence[UpdateSequence] = ()
    ) -> VerificationResult:
        program = self.verilator or self.iverilog
        simulator = Simulator(program, self.folder / "datapath", to_verilog(Datapath()), waves=self.waves)
        return self._run(simulator, DATAPATH_BENCH, self._shards(random_updates, recorded, 5000))

    def check_pins(self, random_updates: int, recorded: Sequence[UpdateSequence] = ()) -> VerificationResult:
        simulator = self._compile("pins", to_verilog(AcceleratorCore()))
        return self._run(simulator, PINS_BENCH, self._shards(random_updates, recorded, 100))

    def check_netlist(self, netlist: Path, random_updates: int) -> VerificationResult:
        simulator = self._compile("netlist", netlist.read_text(), CELL_MODELS)
        return self._run(simulator, PINS_BENCH, self._shards(random_updates, (), 50))

    def _compile(self, name: str, source: str, *libraries: Path) -> Simulator:
        return Simulator(self.iverilog, self.folder / name, source, libraries=libraries, waves=self.waves)

    def _shards(self, random_updates: int, recorded: Sequence[UpdateSequence], size: int) -> Iterator[Shard]:
        for run in recorded:
            yield partial(list, [run])
        for done in range(0, random_updates, size):
            yield partial(random_runs, min(size, random_updates - done), f"{self.seed}/{size}/{done}")

    def _run(self, simulator: Simulator, bench: str, shards: Iterable[Shard]) -> VerificationResult:
        def run_shard(number: int, shard: Shard) -> dict:
            return simulator.run(bench, list(shard()), f"run{number}")

        findings = VerificationResult()
        pool = ThreadPoolExecutor(os.cpu_count())
        try:
            for future in [pool.submit(run_shard, *numbered) for numbered in enumerate(shards, 1)]:
                found = future.result()
                findings.updates += found["updates"]
                findings.cycles_per_update = max(
                    findings.cycles_per_update, found.get("cycles_per_update", 0)
                )
                findings.reached.update(found.get("reached", {}))
                self.advance(found["updates"])
        finally:
            pool.shutdown(cancel_futures=True)
        return findings
