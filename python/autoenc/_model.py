"""A trained model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._data import AnyFrame, Data, FilePath, Floats, arrow, is_frame, source
from ._fill import with_cells
from ._index import Distance, Index
from ._settings import assignments


@dataclass(frozen=True)
class Anomalies:
    """What `Model.anomalies` found."""

    scores: Floats
    """Each row's score. A higher one is more unusual."""
    threshold: float | None
    """The score above which a row is flagged, if there were normal rows to set it by."""
    worst: list[dict[str, Any]]
    """The worst rows, each with its `row`, its `score`, and the columns, pixels or words at fault in `faults`."""
    episodes: list[dict[str, Any]]
    """For a time series, the stretches of flagged rows."""

    @property
    def flagged(self) -> NDArray[np.bool_]:
        """For each row, whether its score is above the threshold."""
        if self.threshold is None:
            raise ValueError("the model holds no threshold; give `anomalies` some normal rows as `reference`")
        return self.scores > np.float32(self.threshold)


class Prediction(NamedTuple):
    """A row's likeliest class. A document with none of the model's words has none."""

    label: str | None
    probability: float


@dataclass(repr=False, eq=False)
class Model:
    """A trained model, from `load` or an `Autoencoder`'s `model_`.

    Data is an array, a table of pandas, Polars or PyArrow, a list of documents, or the path of a file or folder. It is
    prepared as the training data was. The first call opens the device, so a model can be pickled and sent to workers.
    Threads may share one.
    """

    _inner: _native.Model
    adapter: str | None = None
    """Its number among `devices()`, or part of its name. By default `AUTOENC_ADAPTER`, or else the best."""
    verbose: bool | None = None
    """Whether calls show a progress bar. By default long ones do, in a terminal or a notebook."""
    _overrides: list[str] = field(default_factory=list)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _inner=state["_inner"].reading(state["_overrides"]))

    def __repr__(self) -> str:
        return f"<autoenc.Model {self.input_shape} -> {self.code_shape}, {self._inner.parameters:,} parameters>"

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one example as the network sees it, with any channels first."""
        return tuple(self._inner.shapes[0])

    @property
    def code_shape(self) -> tuple[int, ...]:
        """The shape of one example's code."""
        return tuple(self._inner.shapes[1])

    @property
    def output_names(self) -> list[str] | None:
        """For a table or text, the name of each value that `reconstruct` gives. A category's is `column=category`."""
        return self._inner.output_names

    @property
    def recipe(self) -> str:
        """The recipe, as TOML."""
        return self._inner.recipe

    def encode(self, data: Data) -> NDArray[Any]:
        """The code of each example, as `float32`. A discrete code is `int32`."""
        codes = self._inner.encode(self, source(data))
        return codes.astype(np.int32) if self._inner.is_discrete else codes

    def decode(self, codes: Data, *, size: tuple[int, int] | None = None) -> Floats:
        """The output for each code. `size` is the images' height and width, for a model that takes any."""
        return self._inner.decode(self, source(codes), size)

    def reconstruct(self, data: Data) -> Floats:
        """The output for each example, in the data's units. Pixels lie in [0, 1], with their channels first."""
        return self._inner.reconstruct(self, source(data))

    def score(self, data: Data, *, targets: Data | None = None) -> Floats:
        """How unusual each row or image is. A higher score is more unusual."""
        return self._inner.score(self, source(data), None if targets is None else source(targets))

    def anomalies(
        self, data: Data, *, top: int = 10, false_alarms: float = 0.01, reference: Data | None = None
    ) -> Anomalies:
        """The scores, a threshold, and what is wrong with the `top` worst rows.

        A share `false_alarms` of normal rows pass the threshold. Those are the `reference`, or else the rows that
        training held out.
        """
        normal = None if reference is None else source(reference)
        scores, found = self._inner.anomalies(self, source(data), normal, false_alarms, top)
        return Anomalies(scores, found["threshold"], found["worst"], found.get("episodes", []))

    def fill(self, table: AnyFrame) -> AnyFrame:
        """A copy of the table, with a prediction in each empty cell of the columns that the model learnt from."""
        if not is_frame(table):
            raise TypeError("`fill` takes a table of pandas, Polars or PyArrow")
        return with_cells(table, self._inner.fill(self, arrow(table)))

    def evaluate(self, data: Data, *, targets: Data | None = None) -> dict[str, Any]:
        """The errors on some data, such as `mse`, or a classifier's `accuracy`."""
        return self._inner.evaluate(self, source(data), None if targets is None else source(targets))

    def classify(self, data: Data) -> list[Prediction]:
        """The likeliest class of each example, if the model is a classifier."""
        return [Prediction(*row) for row in self._inner.classify(self, source(data))]

    def index(self, data: Data, *, distance: Distance = "centred") -> Index:
        """An index of the data's codes, to be searched."""
        return Index(self._inner.index(self, source(data), distance), self.adapter, self.verbose)

    def save(self, path: FilePath) -> None:
        """Writes the model file. One that is there already is replaced once the new one is complete."""
        self._inner.save(path)


def load(
    path: FilePath,
    *,
    adapter: str | None = None,
    verbose: bool | None = None,
    settings: Mapping[str, object] | None = None,
) -> Model:
    """Opens a model file or a checkpoint, whether it was trained or imported. It needs no device.

    `settings` are the `[data]` keys that describe the form of later data, such as `{"data.layout": "nhwc"}`.
    """
    overrides = assignments(settings)
    return Model(_native.Model.load(path).reading(overrides), adapter, verbose, overrides)
