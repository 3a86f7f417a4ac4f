"""The kinds of data that calls take, brought to the four that the native module reads."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import DataError


class Frame(Protocol):
    """A table of pandas, Polars or PyArrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


FilePath: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = ArrayLike | Frame | Sequence[str] | FilePath
Source: TypeAlias = NDArray[Any] | Frame | list[str] | FilePath
Floats: TypeAlias = NDArray[np.float32]
AnyFrame = TypeVar("AnyFrame", bound=Frame)

_NUMBERS = "biuf"
_MISSING = ("None", "nan", "<NA>")


def source(data: Data) -> Source:
    """A C-contiguous array of numbers is passed on as it is."""
    if type(data) is np.ndarray and data.dtype.kind in _NUMBERS:
        return np.ascontiguousarray(data)
    if isinstance(data, str | os.PathLike):
        return data
    if is_frame(data):
        return arrow(cast(Frame, data))
    if library(data) == "scipy":
        raise TypeError("sparse data is not taken; give `data.toarray()`, or for text the documents themselves")
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan) if np.ma.is_masked(data) else np.asarray(data)
    if isinstance(data, Mapping) or type(data).__name__ == "LazyFrame":
        raise TypeError(
            f"a {type(data).__name__} is not taken; give an array, a DataFrame, a list of strings or a path"
        )
    return documents(data) or _numbers(np.asarray(data))


def is_frame(data: object) -> bool:
    # A lone column has a stream too.
    return hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")


def documents(data: Any) -> list[str] | None:
    """The texts of a list or a column that has any. A missing one is an empty document."""
    if not isinstance(data, list | tuple):
        data = np.asarray(data)
        if data.ndim != 1 or data.dtype.kind not in "OUT":
            return None
    if not any(isinstance(item, str) for item in data):
        return None
    return [item if isinstance(item, str) else "" if str(item) in _MISSING else str(item) for item in data]


def _numbers(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind not in _NUMBERS + "O":
        raise DataError(f"the array holds {values.dtype}, which is no real number")
    return np.ascontiguousarray(values, dtype=np.float64 if values.dtype.kind == "O" else None)


def library(data: object) -> str:
    """The package that defines its class, or one that this is derived from. Asking imports none."""
    packages = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow", "scipy")), "")


def arrow(frame: Frame) -> Frame:
    """pandas would make a column of a shuffled index, so that is dropped unless it holds times."""
    if library(frame) != "pandas":
        return frame
    import pandas as pd
    import pyarrow as pa

    # `Table.from_pandas` takes several times as long as the model does on one row.
    table = cast(pd.DataFrame, frame)
    columns = list(table.items())
    if isinstance(table.index, pd.DatetimeIndex):
        name = "index" if table.index.name is None else table.index.name
        if name not in table.columns:
            columns.append((name, table.index.to_series()))
    return cast(Frame, pa.table([_column(cells) for _, cells in columns], [str(name) for name, _ in columns]))


def _column(cells: Any) -> Any:
    """A column of mixed types, or of a type that the engine does not know, becomes text as it would in a file."""
    import pandas as pd
    import pyarrow as pa

    kind = cells.dtype.categories.dtype if isinstance(cells.dtype, pd.CategoricalDtype) else cells.dtype
    if not isinstance(kind, pd.IntervalDtype | pd.PeriodDtype):
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(cells.values if isinstance(cells.dtype, np.dtype) else cells, from_pandas=True)
    return pa.array(cells.astype(object).astype("string"))
