"""The scikit-learn transformer."""

import os
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _native
from ._data import Data, FilePath, Floats, documents, is_frame, source
from ._errors import DataError
from ._model import Model
from ._settings import assignments


class Autoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Trains an autoencoder, and transforms data into its codes.

    It makes the choices that `autoenc train` makes, so a parameter that is `None` follows the recipe or the data. Data
    is an array, a table of pandas, Polars or PyArrow, a list of documents, or the path of a file or folder.

    Parameters
    ----------
    recipe : str or path, optional
        The name of a built-in recipe, a recipe file, or TOML text. By default, one that suits the data.
    n_components : int, optional
        The size of the code, where the encoder ends in a dense layer.
    epochs, batch_size, learning_rate, validation_split, precision : optional
        The keys of these names in the recipe's `[train]` table.
    settings : dict, optional
        Any other keys, as `--set` names them: `{"data.ignore": ["notes"], "loss": "l1"}`.
    init : Model or path, optional
        A model to train further.
    random_state : int or RandomState, optional
        The seed. By default the recipe's, so the same data gives the same model.
    adapter : str, optional
        Its number among `devices()`, or part of its name. By default `AUTOENC_ADAPTER`, or else the best.
    verbose : bool, optional
        Whether calls show a progress bar. By default long ones do, in a terminal or a notebook.

    Attributes
    ----------
    model_ : Model
        The trained model.
    history_ : list of dict
        The `training_loss` of each epoch or `partial_fit`, and after `fit` its `held_out_loss`.
    notes_ : list of str
        What `fit` or the first `partial_fit` decided about the data, such as the columns that it left out.
    n_features_in_, feature_names_in_
        The columns of an array or a table, as in scikit-learn.
    """

    model_: Model
    history_: list[dict[str, Any]]
    notes_: list[str]

    def __init__(
        self,
        recipe: FilePath | None = None,
        *,
        n_components: int | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        validation_split: float | None = None,
        precision: Literal["f32", "f16"] | None = None,
        settings: Mapping[str, object] | None = None,
        init: Model | FilePath | None = None,
        random_state: int | np.random.RandomState | None = None,
        adapter: str | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.recipe = recipe
        self.n_components = n_components
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_split = validation_split
        self.precision = precision
        self.settings = settings
        self.init = init
        self.random_state = random_state
        self.adapter = adapter
        self.verbose = verbose

    def fit(self, X: Data, y: object = None, *, targets: Data | None = None) -> Self:
        """Trains a new model to give `X` back, or to give `targets` for it. `y` is ignored."""
        inputs = self._first(X)
        inner, self.history_, self.notes_ = self._training(inputs, targets).fit(self)
        self._optimizer: object = None
        return self._adopt(inner, inputs)

    def partial_fit(self, X: Data, y: object = None, *, targets: Data | None = None) -> Self:
        """Goes once over all rows of `X`, at a constant learning rate. `y` is ignored.

        The first data settles the layers, the scales, the categories and the words. The model then holds no threshold.
        """
        if not hasattr(self, "model_"):
            inputs = self._first(X)
            inner, self._optimizer, loss, self.notes_ = self._training(inputs, targets).learn(self, None, None)
            self.history_ = [{"training_loss": loss}]
            return self._adopt(inner, inputs)
        training = self._training(self._later(X), targets)
        inner, self._optimizer, loss, _ = training.learn(self, self.model_._inner, self._optimizer)
        self.history_.append({"training_loss": loss})
        self.model_ = Model(inner, self.adapter, self.verbose)
        return self

    def transform(self, X: Data) -> NDArray[Any]:
        """The code of each example."""
        return self._model().encode(self._later(X))

    def inverse_transform(self, X: Data) -> Floats:
        """The output for each code, in the data's units."""
        return self._model().decode(X)

    def score_samples(self, X: Data) -> Floats:
        """How normal each row is. As in scikit-learn a lower score is more unusual, so it is minus `Model.score`."""
        return -self._model().score(self._later(X))

    def score(self, X: Data, y: object = None) -> float:
        """Minus the mean squared error of the reconstructions, for a search of parameters to maximise."""
        return -float(self._model().evaluate(self._later(X))["mse"])

    def save(self, path: FilePath) -> None:
        """Writes the model file, which `load` and the command open."""
        self._model().save(path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.model_._inner.code_values

    def _model(self) -> Model:
        """`model_`, on the adapter that the parameters name now."""
        if not hasattr(self, "model_"):
            check_is_fitted(self)
        return Model(self.model_._inner, self.adapter, self.verbose)

    def _training(self, inputs: Data, targets: Data | None) -> _native.Training:
        seed = self.random_state
        if not (seed is None or isinstance(seed, Integral)):
            seed = check_random_state(seed).randint(2**31)
        keys = {
            "model.encoder.-1.units": self.n_components,
            "train.epochs": self.epochs,
            "train.batch_size": self.batch_size,
            "train.learning_rate": self.learning_rate,
            "train.validation_split": self.validation_split,
            "train.precision": self.precision,
            "train.seed": seed,
        }
        overrides = assignments(self.settings) + assignments({key: it for key, it in keys.items() if it is not None})
        init = self.init._inner if isinstance(self.init, Model) else self.init
        return _native.Training(
            self.recipe, overrides, init, source(inputs), None if targets is None else source(targets)
        )

    def _checked(self, X: Data) -> Data:
        """An array goes through scikit-learn's checks. The engine checks the values, and all other kinds of data."""
        if isinstance(X, str | os.PathLike) or is_frame(X):
            return X
        return documents(X) or check_array(X, allow_nd=True, ensure_all_finite=False, estimator=self)

    def _first(self, X: Data) -> Data:
        """scikit-learn records the names of the columns after training, which is too late to refuse them."""
        names = list(getattr(X, "column_names", getattr(X, "columns", ())))
        if len(set(names)) < len(names) or len({isinstance(name, str) for name in names}) > 1:
            raise DataError("the names of the columns must all differ, and either all or none must be strings")
        return self._checked(X)

    def _later(self, X: Data) -> Data:
        """A table's columns are found by name. Other columns must be those of training."""
        inputs = self._checked(X)
        is_flat = isinstance(inputs, np.ndarray) and inputs.ndim == 2
        if is_flat and len(self.model_.input_shape) == 1:
            validate_data(self, inputs, reset=False, skip_check_array=True)
        return inputs

    def _adopt(self, inner: _native.Model, inputs: Data) -> Self:
        self.model_ = Model(inner, self.adapter, self.verbose)
        for stale in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(stale, None)
        if is_frame(inputs) or (isinstance(inputs, np.ndarray) and inputs.ndim == 2):
            validate_data(self, inputs, reset=True, skip_check_array=True)
        return self
