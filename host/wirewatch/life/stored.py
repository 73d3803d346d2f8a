"""The base of everything in a model file: checked plain data, which can hold no code."""

import base64
import io
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator


def _to_array(value: np.ndarray | str) -> np.ndarray:
    if isinstance(value, np.ndarray):
        return value
    return np.lib.format.read_array(io.BytesIO(base64.b64decode(str(value))), allow_pickle=False)


def _to_text(array: np.ndarray) -> str:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return base64.b64encode(buffer.getvalue()).decode()


Array = Annotated[np.ndarray, PlainValidator(_to_array), PlainSerializer(_to_text)]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)
