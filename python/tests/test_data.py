"""The forms that data comes in, and what is refused."""

import logging
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autoenc

ARRAYS: dict[str, Callable[[np.ndarray], Any]] = {
    "doubles": lambda rows: rows.astype(np.float64),
    "big-endian": lambda rows: rows.astype(">f4"),
    "fortran": np.asfortranarray,
    "strided": lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
    "unaligned": lambda rows: np.frombuffer(b" " + rows.tobytes(), np.float32, offset=1).reshape(rows.shape),
    "objects": lambda rows: rows.astype(object),
    "lists": np.ndarray.tolist,
    "masked": np.ma.masked_invalid,
    "pandas": pd.DataFrame,
}
FRAMES: dict[str, Callable[[pd.DataFrame], Any]] = {
    "polars": pl.from_pandas,
    "polars categories": lambda frame: pl.from_pandas(frame).with_columns(pl.col("size").cast(pl.Categorical)),
    "arrow in chunks": lambda frame: pa.concat_tables(map(pa.table, (frame[:7], frame[7:]))),
    "nullable": pd.DataFrame.convert_dtypes,
    "categories": lambda frame: frame.astype({"size": "category", "heavy": "category"}),
    "objects": lambda frame: frame.astype({"size": object, "length": object}),
    "numbers among text": lambda frame: frame.assign(holes=[*frame["holes"][:9], *frame["holes"][9:].astype(str)]),
    "times as the index": lambda frame: frame.set_index("made"),
    "a time zone": lambda frame: frame.assign(made=frame["made"].dt.tz_localize("Etc/GMT-5")),
    "another index": lambda frame: frame.set_axis(frame.index[::-1] * 3),
}


@pytest.mark.parametrize("form", ARRAYS)
def test_every_form_of_an_array_gives_the_same_codes(of_rows: autoenc.Model, rows: np.ndarray, form: str) -> None:
    assert_array_equal(of_rows.encode(ARRAYS[form](rows)), of_rows.encode(rows))


@pytest.mark.parametrize("form", FRAMES)
def test_every_form_of_a_table_trains_the_same_model(frame: pd.DataFrame, form: str) -> None:
    usual, other = (autoenc.Autoencoder(epochs=1).fit_transform(it) for it in (frame, FRAMES[form](frame)))
    assert_array_equal(other, usual)


def test_columns_are_found_by_name_and_one_row_is_enough(of_frame: autoenc.Model, frame: pd.DataFrame) -> None:
    one = frame.iloc[[5], ::-1].drop(columns="id").assign(note="new")
    assert_allclose(of_frame.encode(one), of_frame.encode(frame)[[5]], atol=1e-5)
    assert (of_frame.output_names or [])[:5] == ["length", "weight", "holes", "size==small", "size=large"]


def test_an_array_is_not_copied(of_rows: autoenc.Model, rows: np.ndarray) -> None:
    large = np.tile(rows, (200, 1))
    tracemalloc.start()
    of_rows.encode(large)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < large.nbytes / 10


def test_ids_too_long_for_a_float_keep_their_digits(frame: pd.DataFrame) -> None:
    table = frame.assign(id=np.arange(600) + 2**62 + 1)
    index = autoenc.Autoencoder(epochs=1).fit(table).model_.index(table)
    assert index.search(table[3:4], top=1)[0][0].name == str(2**62 + 4)


def test_notes_tell_what_was_left_out(frame: pd.DataFrame, caplog: pytest.LogCaptureFixture) -> None:
    with caplog.at_level(logging.INFO, "autoenc"):
        trained = autoenc.Autoencoder(epochs=1, settings={"data.ignore": ["holes"]}).fit(frame)
    assert any("Left out" in note and "holes" in note for note in trained.notes_)
    assert caplog.messages == trained.notes_
    in_parts = autoenc.Autoencoder(settings={"data.ignore": ["holes"]}).partial_fit(frame)
    assert any("Left out" in note and "holes" in note for note in in_parts.notes_)


@pytest.mark.parametrize("names", [["a", "a"], ["a", 1]])
def test_unusable_column_names_are_refused_before_training(rows: np.ndarray, names: list[Any]) -> None:
    with pytest.raises(autoenc.DataError, match="names of the columns"):
        autoenc.Autoencoder(epochs=1_000_000).fit(pd.DataFrame(rows[:, :2], columns=names))


def test_booleans_may_come_as_numbers_later(of_frame: autoenc.Model, frame: pd.DataFrame) -> None:
    assert_array_equal(of_frame.encode(frame.astype({"heavy": int})), of_frame.encode(frame))
    longest = frame.nlargest(2, "length").assign(heavy=pd.array([1, None], "Int64"))
    assert of_frame.fill(longest)["heavy"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("data", "error", "words"),
    [
        (np.full((3, 12), np.nan), autoenc.DataError, "row 0 holds NaN"),
        (np.ma.masked_equal(np.eye(12), 1), autoenc.DataError, "row 0 holds NaN"),
        (np.zeros((3, 5)), autoenc.DataError, "the model takes"),
        (np.zeros((0, 12)), autoenc.DataError, "no examples"),
        (np.zeros((3, 12), complex), autoenc.DataError, "no real number"),
        (np.zeros((3, 12), "M8[s]"), autoenc.DataError, "no real number"),
        (["some words"], autoenc.DataError, "not trained on text"),
        (pd.DataFrame({"a": []}), autoenc.DataError, "no rows"),
        ({"a": [1]}, TypeError, "give an array"),
        ("nowhere.npy", FileNotFoundError, "nowhere.npy"),
    ],
)
def test_bad_data_is_refused_by_its_cause(of_rows: autoenc.Model, data: Any, error: type, words: str) -> None:
    with pytest.raises(error, match=words):
        of_rows.encode(data)


def test_a_bad_cell_is_named_by_its_row_and_column(of_frame: autoenc.Model, frame: pd.DataFrame) -> None:
    with pytest.raises(autoenc.DataError, match='row 9, column "length" holds "inf"'):
        of_frame.encode(frame.assign(length=frame["length"].mask(frame.index == 9, np.inf)))
    with pytest.raises(autoenc.DataError, match='needs the columns "weight"'):
        of_frame.encode(frame.drop(columns="weight"))


def test_bad_settings_and_files_are_refused(rows: np.ndarray, tmp_path: Path) -> None:
    with pytest.raises(autoenc.RecipeError, match="did you mean `epochs`"):
        autoenc.Autoencoder(settings={"epocs": 1}).fit(rows)
    with pytest.raises(autoenc.DeviceError, match="no such card"):
        autoenc.Autoencoder(adapter="no such card").fit(rows)
    (tmp_path / "model").write_text("no model")
    with pytest.raises(autoenc.ModelError):
        autoenc.load(tmp_path / "model")
