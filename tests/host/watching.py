"""A small trained line whose watch period the alarm tests spoil by hand."""

from functools import cache

import numpy as np

from tests.scoring import KnownLine
from wirewatch.replay import replay
from wirewatch.training import train
from wirewatch_sim.line.scenario import Scenario

HOUR_S = 3600
DAY_S = 86400
SCENARIO = Scenario(
    seed=11, devices=5, sheltered=True, training_days=7, watch_days=10, faults=(), glitches=False
)
START_S = SCENARIO.watch_start_s


@cache
def healthy_line():
    return KnownLine.simulate(SCENARIO)


@cache
def models():
    return train(healthy_line().healthy, healthy_line().sites).models


def watched(days=3, device="w01"):
    readings = healthy_line().watch[device]
    return readings[readings["time_s"] < START_S + days * DAY_S].copy()


def during(readings, first_h, last_h=np.inf):
    hours = (readings["time_s"] - START_S) / HOUR_S
    return (hours >= first_h) & (hours < last_h)


def shifted(readings, size_mm, first_h, last_h=np.inf):
    readings["displacement_mm"][during(readings, first_h, last_h)] += size_mm
    return readings


def alarms_of(readings):
    return replay({"w01": readings}, healthy_line().sites, models()).alarms


def hours(time_s):
    return (time_s - START_S) / HOUR_S
