"""Which days need a crew on standby: faults predicted from the weather by boosted stumps.

After Lin et al., Journal of Modern Transportation, 2019. Equation numbers in this package are theirs.
"""

from wirewatch.weather.fitting import Settings
from wirewatch.weather.model import WeatherModel
from wirewatch.weather.outlook import predict
from wirewatch.weather.reading import read_faults, read_lines, read_weather
from wirewatch.weather.records import FaultLog, Weather
from wirewatch.weather.tallies import Statistics, statistics
from wirewatch.weather.training import Training, samples, train

__all__ = [
    "FaultLog",
    "Settings",
    "Statistics",
    "Training",
    "Weather",
    "WeatherModel",
    "predict",
    "read_faults",
    "read_lines",
    "read_weather",
    "samples",
    "statistics",
    "train",
]
