"""Where things are kept on a device's littlefs."""

# Written by `wirewatch flash`.
MAIN = "/main.py"
LIBRARY = "/lib"
SETTINGS = "/settings.json"
CA = "/ca.pem"
BITSTREAM = "/wirewatch.bin"
UPDATE = "/parameters.txt"  # the signed message itself; the firmware replaces it with each update

# Written by the firmware.
QUEUE = "/queue"
ZERO = "/zero.json"
MODEM_STARTS = "/modem.json"
LAST_ERROR = "/error.json"
