"""Remaining life from inspections and repairs, by a stack of learners tuned with Bayesian search."""

from wirewatch.life.histories import read_inspections, read_repairs
from wirewatch.life.model import Model
from wirewatch.life.prediction import backtest, predict
from wirewatch.life.report import LifeReport
from wirewatch.life.training import LifeTraining, Settings, train

__all__ = ["LifeReport", "LifeTraining", "Model", "Settings", "backtest", "predict", "train"]
__all__ += ["read_inspections", "read_repairs"]
