"""Health reports: one JSON object, sent on connecting, every hour, and when something in it changes."""

import json

from wirewatch_core.envelope import MAX_MESSAGE_BYTES, VERSION, check_version
from wirewatch_core.errors import FormatError

# A field that the device could not measure, or that does not apply, is null.
FIELDS = {
    "token": int,
    "firmware": str,
    "uptime_s": int,
    "reset_cause": str,
    "last_error": str,
    "signal_dbm": int,
    "supply_mv": int,
    "supply_low": bool,
    "queued": int,
    "dropped": int,
    "period_s": int,
    "upload_s": int,
    "parameter_version": int,
    "update_counter": int,
    "refusal": str,
    "fpga": str,
    "sht30": str,
    "encoder": str,
    "modem_starts": int,
    "free_heap": int,
}

_MAX_NUMBER = 0xFFFFFFFF


def encode_health(health: dict) -> bytes:
    fields = {name: value for name, value in health.items() if value is not None}
    fields["version"] = VERSION
    return json.dumps(fields, separators=(",", ":")).encode()


def decode_health(message: bytes) -> dict:
    """Return every name of FIELDS with its value or None. `token` is always there."""
    if len(message) > MAX_MESSAGE_BYTES:
        raise FormatError(f"health report of {len(message)} bytes is over the limit of {MAX_MESSAGE_BYTES}")
    try:
        fields = json.loads(message)
    except (ValueError, RuntimeError):  # RuntimeError: nested too deeply
        raise FormatError("health report is not JSON")
    if not isinstance(fields, dict):
        raise FormatError("health report is not a JSON object")
    check_version(fields.get("version"), "health report")
    health = {name: fields.get(name) for name in FIELDS}
    for name, value in health.items():
        if value is not None and type(value) is not FIELDS[name]:
            raise FormatError(f"health report's {name} must be of type {FIELDS[name].__name__}")
        if isinstance(value, int) and abs(value) > _MAX_NUMBER:
            raise FormatError(f"health report's {name} is out of range")
    if health["token"] is None or health["token"] < 0:
        raise FormatError("health report has no token")
    return health
