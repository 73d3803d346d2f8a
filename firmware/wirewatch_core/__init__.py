"""What device and host must agree on. No I/O; runs on MicroPython and CPython."""
