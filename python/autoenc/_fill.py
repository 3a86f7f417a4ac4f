"""Writing predictions into a copy of a table, in the types of its columns."""

from contextlib import suppress
from typing import Any, cast

from ._data import AnyFrame, library


def with_cells(frame: AnyFrame, holes: list[tuple[int, list[int], list[Any]]]) -> AnyFrame:
    """A copy of `frame` with new values in some rows of some columns. The columns keep their types."""
    kinds = {"pandas": _pandas_with_cells, "polars": _polars_with_cells, "pyarrow": _arrow_with_cells}
    if library(frame) not in kinds:
        raise TypeError("`fill` takes a table of pandas, Polars or PyArrow")
    result: Any = frame.copy() if library(frame) == "pandas" else frame  # type: ignore[attr-defined]
    for place, rows, values in holes:
        result = kinds[library(frame)](result, place, rows, values)
    return cast(AnyFrame, result)


def _patched(cells: list[Any], rows: list[int], values: list[Any]) -> list[Any]:
    """A table has real nulls, so a text such as "NA" may be a real value, and stays."""
    for row, value in zip(rows, values, strict=True):
        if not (isinstance(cells[row], str) and cells[row].strip()):
            cells[row] = value
    return cells


def _is_untyped(is_float: bool, values: list[Any]) -> bool:
    """A column of nothing but NaN passes for floats, though it stands for categories."""
    return is_float and any(isinstance(value, str) for value in values)


def _like(categories: list[Any], values: list[Any]) -> list[Any]:
    """The category that each value stands for. Among numbers, that is the nearest."""
    if categories and all(isinstance(it, int | float) for it in (*categories, *values)):
        return [min(categories, key=lambda category: abs(category - value)) for value in values]
    by_text = {str(category): category for category in categories}
    return [by_text.get(value, value) for value in values]


def _pandas_with_cells(frame: Any, place: int, rows: list[int], values: list[Any]) -> Any:
    import pandas as pd

    column = frame.iloc[:, place]
    if isinstance(column.dtype, pd.CategoricalDtype):
        values = _like(list(column.cat.categories), values)
        column = column.cat.add_categories(sorted(set(values) - set(column.cat.categories)))
    elif not isinstance(column.dtype, pd.StringDtype) and any(isinstance(value, str) for value in values):
        # The engine saw these cells as text.
        known = column.dropna().tolist()
        if any(isinstance(cell, float) for cell in known):
            with suppress(ValueError):
                values = [float(value) for value in values]
        else:
            by_text = {str(cell): cell for cell in known} or {"true": True, "false": False}
            values = [by_text.get(value, value) for value in values]
    kind = None if _is_untyped(column.dtype.kind == "f", values) else column.dtype
    frame.isetitem(place, pd.Series(_patched(column.tolist(), rows, values), index=frame.index, dtype=kind))
    return frame


def _polars_with_cells(frame: Any, place: int, rows: list[int], values: list[Any]) -> Any:
    import polars as pl

    column = frame.to_series(place)
    kind = None if column.dtype == pl.Null or _is_untyped(column.dtype.is_float(), values) else column.dtype
    return frame.with_columns(pl.Series(column.name, _patched(column.to_list(), rows, values), dtype=kind))


def _arrow_with_cells(table: Any, place: int, rows: list[int], values: list[Any]) -> Any:
    import pyarrow as pa

    column = table.column(place)
    kind = (
        None if pa.types.is_null(column.type) or _is_untyped(pa.types.is_floating(column.type), values) else column.type
    )
    return table.set_column(
        place, table.column_names[place], pa.array(_patched(column.to_pylist(), rows, values), kind)
    )
