"""The device's budgets at the default rate: bytes, data, flash wear and charge, on the virtual board."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from tests.firmware.rig import START_S, Rig, running_broker
from wirewatch.durations import DAY_S, HOUR_S
from wirewatch_core import topics
from wirewatch_core.batch import decode_batch
from wirewatch_sim.board import FLASH_BLOCKS, WireState
from wirewatch_sim.fpga import Fpga, blank_bitstream
from wirewatch_sim.line.line import simulate
from wirewatch_sim.line.scenario import Scenario

ERASES_A_BLOCK = 100_000
BITSTREAM_BYTES = 104_090

# littlefs erases a metadata block 100 times before it moves on, so in a week the most worn block shows
# only where metadata happened to rest. Wear is counted over a longer time, with the sampling left out.
WEAR_DAYS = 60
QUEUE_ALONE = f"""
from wirewatch_device.queue import ReadingQueue
queue = ReadingQueue()
for number in range({WEAR_DAYS * DAY_S // 30}):
    queue.append((number, 0, 0) + (0, 0, 0, 0) * len(versions), versions)
    queue.sync()
    if number % 10 == 9:
        queue.confirm(queue.stream, queue.synced)
"""

# Assumed currents in mA, each at its own rail. None has been measured on this hardware.
MCU_MA = 20
FPGA_AND_LED_MA = 10
ENCODER_MA = 30
MODEM_ASLEEP_MA = 2
MODEM_AWAKE_MA = 20
MODEM_CONNECTED_MA = 100  # on top, while the radio is connected
MODEM_SENDING_MA = 600
SENDING_BYTES_PER_S = 12_500  # a poor 100 kbit/s
BATTERY_V, LOGIC_V, MODEM_V, CONVERTER_EFFICIENCY = 12, 5, 3.8, 0.85


def recorded_wires(data, days):
    if data:
        from wirewatch.readings import read_readings
        from wirewatch.tables import TableOptions

        readings = read_readings(data / "lines/open/healthy.csv.gz", TableOptions())
    else:
        readings = simulate(
            Scenario(seed=1, devices=2, training_days=days + 1, watch_days=1, faults=())
        ).healthy()
    return [recorded_wire(rows) for rows in list(readings.values())[:2]]


def recorded_wire(rows):
    columns = np.column_stack([rows[name] for name in WireState._fields])
    columns = columns[np.isfinite(columns).all(axis=1)]
    return lambda time_s: WireState(*columns[int(time_s - START_S) // 30 % len(columns)])


def measure(folder, days, wires):
    folder.mkdir()
    channels = range(1, len(wires) + 1)
    settings = {"wire": wires[0], "other_wires": dict(enumerate(wires[1:], 2))}
    settings["stacks"] = {str(channel): f"stack-{channel}" for channel in channels}
    with running_broker(folder) as broker:
        bitstream = blank_bitstream().ljust(BITSTREAM_BYTES, b"\0")
        rig = Rig(folder / "board", broker, fpga=Fpga(), bitstream=bitstream, **settings)
        try:
            rig.board.erases.clear()
            rig.board.modem.mqtt.published = []
            rig.run(days * DAY_S)
        finally:
            rig.close()
    modem = rig.board.modem
    batches = [payload for _, topic, payload in modem.mqtt.published if topic.endswith(topics.READINGS)]
    modem_mas = (
        modem.asleep_ms * MODEM_ASLEEP_MA
        + modem.awake_ms * MODEM_AWAKE_MA
        + modem.mqtt.radio_ms * MODEM_CONNECTED_MA
    ) / 1000 + modem.mqtt.air_bytes / SENDING_BYTES_PER_S * MODEM_SENDING_MA
    modem_mah = modem_mas / HOUR_S / days
    converted_mwh = (MCU_MA + FPGA_AND_LED_MA) * 24 * LOGIC_V + modem_mah * MODEM_V
    erases = rig.board.erases.total() / days
    rig.board.erases.clear()
    rig.board.execute(f"versions = {dict.fromkeys(channels, 0)}{QUEUE_ALONE}")
    return {
        "bytes": sum(map(len, batches))
        / sum(len(decode_batch(batch).readings) for batch in batches)
        / len(wires),
        "heap_kb": rig.health["free_heap"] / 1000,
        "megabytes": modem.mqtt.air_bytes / days * 31 / 1e6,
        "erases": erases,
        "queue_erases": rig.board.erases.total() / WEAR_DAYS,
        "blocks": len(rig.board.erases),
        "years": ERASES_A_BLOCK / (max(rig.board.erases.values()) / WEAR_DAYS) / 365.25,
        "asleep": 100 * modem.asleep_ms / (days * DAY_S * 1000),
        "modem_mah": modem_mah,
        "battery_mah": converted_mwh / CONVERTER_EFFICIENCY / BATTERY_V + ENCODER_MA * 24 * len(wires),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder holding lines/open/healthy.csv.gz")
    parser.add_argument("--days", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        wires = recorded_wires(arguments.data, arguments.days)
        one, two = (measure(Path(folder, str(count)), arguments.days, wires[:count]) for count in (1, 2))
    print(f"One reading every 30 s for {arguments.days} simulated day(s)\n")
    print(f"{'':52}{'1 stack':>9}{'2 stacks':>9}")
    for name, figure, budget in (
        ("Bytes a reading of a stack, as ASCII, with headers", "{bytes:.1f}", "16 or fewer"),
        ("MB in 31 days, with MQTT, TLS and TCP/IP", "{megabytes:.1f}", "10 or less"),
        ("Flash erases a day", "{erases:.0f}", ""),
        (f"The same from the queue alone, over {WEAR_DAYS} days", "{queue_erases:.0f}", ""),
        (f"Blocks that share them, of {FLASH_BLOCKS}", "{blocks}", ""),
        ("Years until the most worn block has 100,000", "{years:.1f}", "10 or more"),
        ("Free heap on the virtual board, kB", "{heap_kb:.0f}", ""),
        ("Modem asleep, % of the time", "{asleep:.1f}", ""),
        ("Modem, mAh a day at 3.8 V (assumed currents)", "{modem_mah:.0f}", ""),
        ("Whole device, mAh a day at 12 V (assumed currents)", "{battery_mah:.0f}", ""),
    ):
        print(f"{name:52}{figure.format(**one):>9}{figure.format(**two):>9}  {budget}")
    ratio = two["megabytes"] / one["megabytes"]
    print(f"{'Data of two stacks, as a multiple of one':61}{ratio:9.2f}  1.6 or less")


if __name__ == "__main__":
    main()
