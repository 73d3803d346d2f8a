"""Native programs: taken from PATH, or else fetched once from conda-forge into the user's cache."""

import asyncio
import fcntl
import shutil
import sys
from pathlib import Path

import platformdirs

from wirewatch.errors import SetupError

_CONDA_SPECS = {
    "iverilog": "iverilog >=12",
    "micropython": "micropython >=1.28",
    "mosquitto": "mosquitto >=2.0.20",
    "pg_ctl": "postgresql >=15",
    "verilator": "verilator >=5.036",
}


def find_tool(program: str) -> Path:
    """Return the program's path. Its companions, such as `vvp` or `initdb`, lie beside it."""
    if on_path := shutil.which(program):
        return Path(on_path).resolve()
    prefix = platformdirs.user_cache_path("wirewatch", ensure_exists=True) / program
    complete = prefix / ".complete"
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"Fetching {program} from conda-forge into {prefix}", file=sys.stderr)
            _install(_CONDA_SPECS[program], prefix)
            complete.touch()
    return next(prefix.glob(f"*bin/{program}"))


def _install(spec: str, prefix: Path) -> None:
    import rattler

    async def solve_and_install() -> None:
        virtual_packages = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], [spec], virtual_packages=virtual_packages)
        await rattler.install(records, target_prefix=prefix, show_progress=False)

    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors share no base class
        raise SetupError(f"cannot fetch {spec}: {error}. Install it and put it on PATH.") from error
