"""The MQTT topics of one device: `wirewatch/DEVICE/CHANNEL`."""

# Published by the device.
READINGS = "readings"
HEALTH = "health"

# Published by the monitor.
REPLIES = "replies"
PARAMETERS = "parameters"


def topic(device: str, channel: str) -> str:
    return f"wirewatch/{device}/{channel}"
