"""Filling tables, and searching indexes."""

import pickle
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import autoenc

HOLES = {"weight": slice(1, None, 9), "size": slice(2, None, 9), "heavy": slice(3, None, 9), "holes": slice(4, None, 9)}


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame.set_axis(frame.index[::-1]),
        lambda frame: frame.astype({"size": "category", "weight": "float32"}),
        pl.from_pandas,
        pa.table,
    ],
)
def test_fill_predicts_the_holes_and_keeps_all_else(
    of_frame: autoenc.Model, frame: pd.DataFrame, form: Callable[[pd.DataFrame], Any]
) -> None:
    holed = frame.convert_dtypes()
    for name, rows in HOLES.items():
        holed.loc[holed.index[rows], name] = pd.NA
    given = form(holed)
    filled = of_frame.fill(given)
    before, after = (pa.table(table).to_pandas().reset_index(drop=True) for table in (given, filled))
    assert (type(filled), pa.table(filled).schema) == (type(given), pa.table(given).schema)
    assert before.isna().sum().sum() == holed.isna().sum().sum() and not after.isna().any().any()
    assert all((after[name] == before[name])[before[name].notna()].all() for name in before)
    assert np.abs(after["weight"] - 3 * frame["length"])[HOLES["weight"]].mean() < 3
    assert all((after[name] == frame[name])[HOLES[name]].mean() > 0.85 for name in ("size", "heavy"))


def test_fill_takes_a_column_that_is_all_holes(of_frame: autoenc.Model, frame: pd.DataFrame) -> None:
    for missing, form in product((None, np.nan), (pd.DataFrame, pl.from_pandas, pa.table)):
        filled = of_frame.fill(form(frame.nlargest(1, "length").assign(size=missing, weight=missing)))
        (row,) = pa.table(filled).to_pylist()
        # Polars makes a column of text of `None`, and it stays one.
        assert (row["size"], float(row["weight"])) == ("large", pytest.approx(90, abs=9))


def test_fill_gives_each_column_its_own_values_and_overwrites_no_text() -> None:
    length = pd.Series(np.linspace(0, 3, 90))
    part = (length // 1.01).astype(int)
    whole = pd.DataFrame(
        {
            "length": length,
            "band": pd.cut(length, 3),
            "grade": part.map({0: 10, 1: 200, 2: 3000}).astype("category"),
            "region": part.map({0: "NA", 1: "EU", 2: "APAC"}),
            "width": (2 * length).astype(object),
            "long": (length > 2).astype(object),
        }
    )
    holed = whole.copy()
    holed.loc[80, ["band", "grade", "region"]] = np.nan
    holed.loc[81, "width"] = ""
    model = autoenc.Autoencoder(epochs=60).fit(holed).model_
    filled = model.fill(holed)
    pd.testing.assert_frame_equal(filled.drop(columns="width"), whole.drop(columns="width"))
    assert filled["width"][81] == pytest.approx(whole["width"][81], abs=0.6)
    assert model.fill(whole[-1:].assign(long=None))["long"].tolist() == [True]


def test_fill_needs_a_table_and_a_model_of_one(of_rows: autoenc.Model, rows: Any) -> None:
    with pytest.raises(TypeError, match="takes a table"):
        of_rows.fill(rows)
    with pytest.raises(autoenc.ModelError, match="trained on a table"):
        of_rows.fill(pd.DataFrame(rows))


def test_an_index_finds_rows_that_were_added_later(of_rows: autoenc.Model, rows: np.ndarray) -> None:
    index = of_rows.index(rows[:300], distance="euclidean")
    index.add(rows[300:])
    assert len(index) == 400
    assert [hits[0].row for hits in index.search(rows[[4, 350]], top=2)] == [4, 350]
    assert index.search_like(350, top=1)[0].row == index.search(rows[[350]], top=2)[0][1].row
    for row in (400, -1):
        with pytest.raises(autoenc.DataError, match=f"no row {row}"):
            index.search_like(row)
    with pytest.raises(FileNotFoundError, match="search_text"):
        index.search("some words")


def test_documents_are_found_by_typed_text_and_by_the_command(command: Callable[[str], Any], posts: list[str]) -> None:
    index = autoenc.Autoencoder(epochs=20).fit(posts).model_.index(posts)
    hits = index.search_text("dough", top=5)
    assert [(hit.row % 3, hit.snippet) for hit in hits] == [(1, posts[hit.row]) for hit in hits] and len(hits) == 5
    index.save("posts.index")
    assert [hit["row"] for hit in command("search posts.index --text dough --top 5")["results"][0]] == [
        hit.row for hit in hits
    ]
    for copy in (autoenc.load_index(Path("posts.index")), pickle.loads(pickle.dumps(index))):
        assert copy.search_text("dough", top=5) == hits
