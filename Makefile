PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python .venv --constraint constraints.txt
# A folder with lines/, weather/ and life/ for `make bench`. Without one, the data is simulated.
DATA ?=
BENCHMARKS ?= filters alarms fpga firmware updates monitor web tables history weather life monitored_life commands

.PHONY: demo install test check bench soak soak-fpga chip bitstream pictures

demo: .venv/.base
	$(BIN)/wirewatch demo

install: .venv/.all

# One process more than the cores, since some tests wait for a board that runs in real time.
test: .venv/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses $$(($$(nproc) + 1)) --maxprocesses 5 --dist worksteal

check: .venv/.dev build/typings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/mypy --config-file firmware/mypy.ini
	$(BIN)/lint-imports --no-cache

bench: .venv/.bench
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m tests.bench.$$name $(if $(DATA),--data $(DATA)); done

soak: .venv/.base
	$(BIN)/python -m wirewatch_sim.soak

soak-fpga: .venv/.fpga
	$(BIN)/wirewatch fpga verify --verilator --updates 1000000 --pin-updates 1000 --netlist-updates 50

chip: .venv/.chip
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m wirewatch_sim.chip

bitstream: .venv/.fpga
	$(BIN)/wirewatch fpga build

pictures: .venv/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.pictures

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Wirewatch needs Python 3.11 or later")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/.all .venv/.dev .venv/.fpga .venv/.chip .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[$*]'
	touch $@

# Apart from the environment, where MicroPython's standard library would shadow CPython's.
build/typings: | $(BIN)/uv
	$(INSTALL) --target $@ micropython-rp2-stubs==1.29.0.post1
