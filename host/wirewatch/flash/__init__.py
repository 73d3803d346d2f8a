"""Installing the firmware on a board over its USB cable, and commissioning it."""
