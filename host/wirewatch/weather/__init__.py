"""Which days need a crew on standby: faults predicted from the weather by boosted stumps.

After Lin et al., Journal of Modern Transportation, 2019. Equation numbers in this package are theirs.
"""

from wirewatch.weather.fault_statistics import Statistics, statistics
from wirewatch.weather.faults import FaultLog, Lines, read_faults, read_lines
from wirewatch.weather.model import Settings, WeatherModel
from wirewatch.weather.outlook import predict
from wirewatch.weather.reading import read_weather
from wirewatch.weather.records import Weather
from wirewatch.weather.training import WeatherTraining, samples, train

__all__ = ["FaultLog", "Lines", "Weather", "read_faults", "read_lines", "read_weather"]
__all__ += [
    "Settings",
    "Statistics",
    "WeatherModel",
    "WeatherTraining",
    "predict",
    "samples",
    "statistics",
    "train",
]
