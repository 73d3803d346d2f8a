"""A trained model and its file: gzipped JSON of plain numbers."""

import gzip
import zlib
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from wirewatch.errors import InputError
from wirewatch.files import replacing
from wirewatch.life.estimator import Estimator
from wirewatch.life.features import Summariser
from wirewatch.life.histories import Histories, time_per_rul
from wirewatch.life.late_starts import LateStarts
from wirewatch.life.novelty import TrainingRange
from wirewatch.life.repairs import Repairs
from wirewatch.life.stored import Stored

FORMAT_VERSION = 2


class _Header(BaseModel):
    format: Literal["wirewatch life model"]
    version: int


class Model(Stored):
    """What `train` learned, and all that `predict` needs."""

    format: str = "wirewatch life model"
    version: int = FORMAT_VERSION
    measurements: list[str]
    dated: bool
    summariser: Summariser
    estimator: Estimator
    late_starts: LateStarts | None
    familiar: TrainingRange
    repairs: Repairs | None
    # Version 1 has neither of these.
    naming_columns: list[str] = Field(default=[])  # that name an asset, besides `asset`
    time_per_rul: float = 1.0  # 30.4 if times are dates and the `rul` trained on was in months

    @classmethod
    def around(
        cls, estimator: Estimator, summariser: Summariser, histories: Histories, fold: np.ndarray, seed: int
    ) -> "Model":
        """Add to an estimator what copes with records that are cut short, unusual or without repairs."""
        summary, cut = summariser.summarise(histories), summariser.uses_history
        return cls(
            measurements=histories.names,
            dated=histories.dated,
            summariser=summariser,
            estimator=estimator,
            late_starts=LateStarts.fit(histories, summariser, summary, fold.max() + 1, seed) if cut else None,
            familiar=TrainingRange.fit(histories, summary[:, 0]),
            repairs=Repairs.fit(histories, summariser.conditions.wear(histories.values), fold, seed),
            naming_columns=histories.naming,
            time_per_rul=time_per_rul(histories),
        )

    @property
    def unit(self) -> str:
        """Of the life left today."""
        return "days" if self.dated else "units of time"

    def save(self, path: Path | str) -> None:
        with replacing(Path(path)) as scratch:
            scratch.write_bytes(gzip.compress(self.model_dump_json().encode(), 3, mtime=0))

    @classmethod
    def load(cls, path: Path | str) -> "Model":
        """Read a model. The file holds only numbers and names, so nothing in it is run."""
        try:
            text = gzip.decompress(Path(path).read_bytes())
            version = _Header.model_validate_json(text).version
            if version > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer Wirewatch (format {version}); upgrade")
            return cls.model_validate_json(text)
        except (gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
            raise InputError(f"{path} is not a model from `wirewatch life train`, or is damaged") from error
