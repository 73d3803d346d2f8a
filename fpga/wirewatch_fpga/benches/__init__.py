"""cocotb benches. They run inside the simulator, started by wirewatch_fpga.simulator."""
