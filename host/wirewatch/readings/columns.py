"""The columns of a READINGS table."""

from dataclasses import replace

from wirewatch.sites import DEVICE_COLUMN
from wirewatch.tables import Column, ColumnKind

TIME = Column(
    "time",
    ColumnKind.TIME,
    aliases=(
        *("timestamp", "datetime", "date", "ts", "unix_time", "epoch", "created_at", "last_changed"),
        *("日期", "时间", "日期时间", "采集时间"),
    ),
)
DEVICE = replace(DEVICE_COLUMN, required=False)
TEMPERATURE = Column(
    "temperature_c",
    ColumnKind.NUMBER,
    aliases=("temp", "air_temperature", "air_temp", "温度", "气温"),
    blank_ok=True,
    unit="C",
    typical=(-45, 45),
    possible=(-70, 70),
)
HUMIDITY = Column(
    "humidity_pct",
    ColumnKind.NUMBER,
    required=False,
    aliases=("rh", "relative_humidity", "湿度"),
    unit="%",
    possible=(0, 105),
)
LENGTH = Column(
    "displacement_mm",
    ColumnKind.NUMBER,
    aliases=("length", "a_value", "位移", "a值"),
    blank_ok=True,
    unit="mm",
    typical=(20, 20_000),
    possible=(0, 6000),
)
HEIGHT = replace(LENGTH, name="height_mm", aliases=("b_value", "height_above_ground", "b值", "离地高度"))
VIBRATION = Column("vibration_mm", ColumnKind.NUMBER, False, ("振动",), unit="mm", possible=(0, 900))
POSITIONS = (LENGTH, HEIGHT)
MEASURED = (*POSITIONS, TEMPERATURE, HUMIDITY, VIBRATION)
# An export has these too.
REPORTED = (
    Column("filtered_mm", ColumnKind.NUMBER, required=False, unit="mm"),
    Column("parameter_version", ColumnKind.NUMBER, required=False),
    Column("flags", ColumnKind.NUMBER, required=False),
)

# A table with a row for each value has these in place of the measured columns.
LABEL = Column(
    "name",
    ColumnKind.TEXT,
    aliases=(
        *("field", "key", "variable", "parameter", "metric", "quantity", "tag", "tag_name"),
        *("参数", "指标", "测点", "监测项"),
    ),
    blank_ok=True,
    names_series=True,
)
# An export of InfluxDB can have all three of `entity_id`, `_field` and `_measurement`. The first counts.
LABEL_SPELLINGS = (("entity_id",), LABEL.aliases, ("sensor", "channel", "measurement", "type", "topic"))
VALUE = Column(
    "value", ColumnKind.NUMBER, aliases=("state", "reading", "值", "数值", "测量值"), blank_ok=True
)
UNIT = Column("unit", ColumnKind.TEXT, required=False, aliases=("units", "unit_of_measurement", "单位"))
