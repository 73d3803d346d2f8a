"""The firmware: drivers, queue, uplink and main loop, for MicroPython."""
