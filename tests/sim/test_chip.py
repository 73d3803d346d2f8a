"""The emulated chip's surroundings, driven through its registers. `make chip` runs MicroPython on it."""

import struct
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from wirewatch.errors import SetupError
from wirewatch_core import spi_frames as frames
from wirewatch_device import pins
from wirewatch_sim import fpga
from wirewatch_sim.board import WireState
from wirewatch_sim.chip.board import ChipBoard
from wirewatch_sim.chip.image import blank_flash

WAIT_FOR_EVER = struct.pack("<2H", 0xBF30, 0xE7FD)  # wfi, and back to it
UARTS, SPI0, I2C1, WATCHDOG = (0x40034000, 0x40038000), 0x4003C000, 0x40048000, 0x40058000
GPIO_CONTROL, SIO = 0x40014004, 0xD0000000


def uf2(pages, family=0xE48BFF56):
    return b"".join(
        struct.pack("<8I", 0x0A324655, 0x9E5D5157, 0x2000, 0x10000000 + 256 * n, 256, n, len(pages), family)
        + page.ljust(476, b"\0")
        + struct.pack("<I", 0x0AB16F30)
        for n, page in enumerate(pages)
    )


IMAGE = uf2([b"a" * 256, b"b" * 256])
FLASH = (b"a" * 256 + b"b" * 256).ljust(2 << 20, b"\xff")
NOT_IMAGES = [b"", b"<html>", IMAGE[:512], IMAGE[:-4] + bytes(4), uf2([b"a"], family=0xE48BFF59)]


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A file, and its address on a server of our own."""
    monkeypatch.delenv("MICROPYTHON_UF2", raising=False)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "cache")
    (tmp_path / "cache").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield tmp_path / "release.uf2", f"http://127.0.0.1:{server.server_port}/release.uf2"
        server.shutdown()


def test_the_release_is_downloaded_once_and_only_a_whole_one_is_kept(release):
    path, url = release
    with pytest.raises(SetupError, match=r"404.*Set MICROPYTHON_UF2"):
        blank_flash(url)
    for contents in NOT_IMAGES:
        path.write_bytes(contents)
        with pytest.raises(SetupError, match="not a whole UF2 image for the RP2040"):
            blank_flash(url)
    path.write_bytes(IMAGE)
    assert blank_flash(url) == FLASH
    path.unlink()
    assert blank_flash(url) == FLASH


def test_a_named_image_is_used_and_never_replaced_by_a_download(release, tmp_path, monkeypatch):
    path, url = release
    path.write_bytes(uf2([b"other"]))
    monkeypatch.setenv("MICROPYTHON_UF2", str(tmp_path / "own.uf2"))
    with pytest.raises(SetupError, match=r"cannot read .*own\.uf2"):
        blank_flash(url)
    (tmp_path / "own.uf2").write_bytes(IMAGE)
    assert blank_flash(url) == FLASH


class Registers:
    """Does to a board what drivers would."""

    def __init__(self, board):
        self.board = board
        self.read, self.write = board.mcu.rp2040.read_uint32, board.mcu.rp2040.write_uint32

    def wait(self, duration_ms):
        end_ms = self.board.now_ms + duration_ms
        while self.board.now_ms < end_ms:
            self.board.serve(end_ms)

    def drive(self, gpio, level):
        self.write(SIO + (0x14 if level else 0x18), 1 << gpio)
        self.write(SIO + 0x24, 1 << gpio)
        self.write(GPIO_CONTROL + 8 * gpio, 5)

    def send(self, number, baud, data):
        for offset, value in ((0x24, round(125e6 / 16 / baud)), (0x30, 0x301)):
            self.write(UARTS[number] + offset, value)
        for byte in data:
            self.write(UARTS[number], byte)

    def received(self, number):
        data = b""
        while not self.read(UARTS[number] + 0x18) & 0x10:
            data += bytes([self.read(UARTS[number])])
        return data


@pytest.fixture
def chip(tmp_path):
    board = ChipBoard(tmp_path, WAIT_FOR_EVER, 0, [lambda _: WireState(25, 40, 200, 0)])
    yield Registers(board)
    board.close()


def test_the_modem_answers_and_an_unread_fifo_loses_bytes(chip):
    for gpio, level in ((pins.MODEM_SUPPLY, 1), (pins.MODEM_POWER_KEY, 1), (pins.MODEM_POWER_KEY, 0)):
        chip.drive(gpio, level)
        chip.wait(2100)
    chip.wait(20_000)
    chip.send(pins.MODEM_UART, 115_200, b"AT\r")
    chip.wait(100)
    assert chip.received(pins.MODEM_UART) == b"AT\r\r\nOK\r\n"
    chip.send(pins.MODEM_UART, 115_200, b"AT\r" * 4)
    chip.wait(100)
    assert (len(chip.received(pins.MODEM_UART)), chip.board.modem_wiring.uart.lost_bytes) == (32, 4)


@pytest.mark.parametrize(("driven_ms", "reply_bytes"), [(7, 0), (9, 9), (20, 0)])
def test_modbus_needs_the_line_driven_to_the_last_bit_and_then_released(chip, driven_ms, reply_bytes):
    chip.drive(pins.RS485_DRIVE, 1)
    chip.send(pins.RS485_UART, 9600, bytes.fromhex("010300000002c40b"))
    chip.wait(driven_ms)
    chip.drive(pins.RS485_DRIVE, 0)
    chip.wait(60)
    assert len(chip.received(pins.RS485_UART)) == reply_bytes


def test_the_sht30_measures(chip):
    for offset, value in ((0x04, 0x44), (0x6C, 1), (0x10, 0x24), (0x10, 0x200)):
        chip.write(I2C1 + offset, value)
    chip.wait(16)
    for command in [0x100] * 5 + [0x300]:
        chip.write(I2C1 + 0x10, command)
    assert bytes(chip.read(I2C1 + 0x10) & 0xFF for _ in range(6)).hex() == "666693666693"


def test_the_fpga_is_loaded_edge_by_edge_and_then_answers(chip):
    def clock_in(data):
        for bit in "".join(f"{byte:08b}" for byte in data):
            chip.drive(fpga.CONFIGURATION_DATA, int(bit))
            chip.drive(fpga.CONFIGURATION_CLOCK, 1)
            chip.drive(fpga.CONFIGURATION_CLOCK, 0)

    for gpio, level in ((fpga.SELECT, 1), (fpga.CONFIGURATION_SELECT, 0), (fpga.CRESET, 1)):
        chip.drive(gpio, level)
    clock_in(fpga.blank_bitstream())
    chip.drive(fpga.CONFIGURATION_SELECT, 1)
    clock_in(bytes(20))
    assert chip.board.fpga_wiring.loaded == fpga.blank_bitstream()

    chip.write(SPI0, 7)
    chip.write(SPI0 + 0x10, 42)
    chip.drive(fpga.SELECT, 0)
    received = b""
    for byte in frames.encode_request(frames.IDENTIFY):
        chip.write(SPI0 + 8, byte)
        chip.wait(1)
        received += bytes([chip.read(SPI0 + 8)])
    assert frames.decode_reply(frames.IDENTIFY, received)[1] == (frames.IDENTITY, frames.VERSION)


def test_the_watchdog_resets_once_and_that_is_no_gap(chip):
    chip.drive(pins.MODEM_SUPPLY, 1)
    chip.write(WATCHDOG + 4, 16_000_000)
    chip.write(WATCHDOG, 1 << 30)
    chip.wait(2500)
    chip.write(WATCHDOG + 4, 16_000_000)
    chip.wait(60_000)
    assert [(boot.end_ms, boot.ending) for boot in chip.board.boots] == [(10_500, "watchdog"), (62_500, None)]
    assert round(chip.board.mcu.longest_watchdog_gap_ms) == 2500


def test_the_heap_is_read_after_each_collection(chip):
    ram, heap = chip.board.mcu.rp2040.sram, chip.board.mcu.heap
    table, size = 0x8000, 3000
    struct.pack_into("<5I", ram, 0x100, 0x20000000 + table, size, 0, 0x2000A000, 0x2000A000 + 64 * size)
    # In use, being marked, swept in part, and swept.
    for now_ms, used in ((0, b"\x55" * 2000), (1, b"\xff" * 10), (2, b"\x55" * 900), (3, b"\x55" * 10)):
        ram[table : table + size] = used.ljust(size, b"\0")
        heap.sample(now_ms)
    ram[table + 10] = 0x55
    heap.sample(100)
    assert heap.after_collections == [64 * (size - 10)]
