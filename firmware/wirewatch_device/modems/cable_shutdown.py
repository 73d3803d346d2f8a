"""Shuts down a modem that an interrupted program has left on. The host sends this source over the cable.

It imports nothing of Wirewatch, since the board may have any release of the firmware, or none.
"""

import time

from machine import UART, Pin

_BAUD = 115_200
_BOOT_S = 15
_POWER_OFF_S = 65  # Quectel's longest
_SILENT_POWER_OFF_S = 8  # a SIMCom does not announce its end


def shut_modem_down(uart_id: int, tx: int, rx: int, supply: int, power_key: int, dtr: int) -> None:
    if not Pin(supply).value():
        return
    for gpio in (power_key, dtr):
        Pin(gpio, Pin.OUT, value=0)
    uart = UART(uart_id, baudrate=_BAUD, tx=Pin(tx), rx=Pin(rx), rxbuf=1024)

    def ask(command: bytes, endings: "tuple[bytes, ...]", timeout_s: int) -> bytes:
        uart.read(uart.any())
        uart.write(command)
        heard = b""
        for _ in range(10 * timeout_s):
            time.sleep_ms(100)
            heard = heard[-20:] + (uart.read(uart.any()) or b"")
            for ending in endings:
                if ending in heard:
                    return ending
        return b""

    answers = any(ask(b"AT\r", (b"OK",), 1) for _ in range(_BOOT_S))
    if answers and ask(b"AT+QPOWD\r", (b"POWERED DOWN", b"ERROR"), _POWER_OFF_S) == b"ERROR":
        ask(b"AT+CPOF\r", (), _SILENT_POWER_OFF_S)
    Pin(supply, Pin.OUT, value=0)
