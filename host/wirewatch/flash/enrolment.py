"""The settings that a board gets from the depot."""

from typing import Any

from wirewatch.monitor.store.boards import Enrolment


def enrolment_settings(enrolment: Enrolment) -> dict[str, Any]:
    """They tell a board who it is, which stacks it reads, and where its broker is."""
    stacks = {str(channel): device for channel, device in enrolment.stacks.items()}
    return {
        "device": enrolment.device,
        **({} if enrolment.stacks == {1: enrolment.device} else {"stacks": stacks}),
        "broker_host": enrolment.host,
        "broker_port": enrolment.port,
        "username": enrolment.username,
        "password": enrolment.password,
        "update_key": enrolment.key.hex(),
    }
