"""Python gives what the command gives for a file of the same data."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import autoenc

Command = Callable[[str], Any]


def test_a_frame_trains_the_model_that_its_csv_file_does(command: Command, frame: pd.DataFrame) -> None:
    frame.to_csv("parts.csv", index=False)
    command("train --data parts.csv --set epochs=3 --no-reports --out theirs.safetensors")
    command("encode theirs.safetensors parts.csv --out codes.npy")
    assert_array_equal(autoenc.Autoencoder(epochs=3).fit_transform(frame), np.load("codes.npy"))


@pytest.mark.parametrize(("shape", "kind"), [((200, 9), "<f8"), ((200, 9), ">i2"), ((60, 12, 12, 3), "u1")])
def test_an_array_trains_the_very_file_that_the_command_does(command: Command, shape: tuple[int], kind: str) -> None:
    values = np.random.default_rng(0).uniform(0, 255, shape).astype(kind)
    np.save("values.npy", values)
    command("train --data values.npy --set epochs=2 --set seed=7 --no-reports --out theirs.safetensors")
    autoenc.Autoencoder(epochs=2, random_state=7).fit(values).save("ours.safetensors")
    assert Path("ours.safetensors").read_bytes() == Path("theirs.safetensors").read_bytes()


def test_documents_train_the_model_that_their_lines_do(command: Command, posts: list[str]) -> None:
    Path("posts.txt").write_text("\n".join(posts))
    command("train --data posts.txt --set epochs=3 --no-reports --out theirs.safetensors")
    command("encode theirs.safetensors posts.txt --out codes.npy")
    assert_array_equal(autoenc.Autoencoder(epochs=3).fit_transform(pd.Series(posts)), np.load("codes.npy"))


def test_each_call_gives_the_commands_result(command: Command, of_frame: autoenc.Model, frame: pd.DataFrame) -> None:
    of_frame.save("model.safetensors")
    frame.to_csv("parts.csv", index=False)
    command("encode model.safetensors parts.csv --out codes.npy")
    command("decode model.safetensors codes.npy --out decoded.npy")
    command("reconstruct model.safetensors parts.csv --out outputs.npy")
    model, scored = autoenc.load("model.safetensors"), command("score model.safetensors parts.csv")
    for data in (frame, "parts.csv", Path("parts.csv")):
        assert_array_equal(model.encode(data), np.load("codes.npy"))
        assert_array_equal(model.reconstruct(data), np.load("outputs.npy"))
        assert_array_equal(model.score(data), np.float32(scored["scores"]))
    assert_array_equal(model.decode(np.load("codes.npy")), np.load("decoded.npy"))
    found = model.anomalies(frame)
    assert (found.threshold, found.worst, found.flagged.sum()) == (
        scored["threshold"],
        scored["worst"],
        scored["anomalies"],
    )
    assert model.evaluate(frame)["mse"] == command("evaluate model.safetensors parts.csv")["mse"]


def test_an_imported_model_takes_images_of_any_size(command: Command) -> None:
    images = np.random.default_rng(0).random((8, 3, 16, 16), np.float32)
    layers = [{"type": "conv", "channels": 4, "kernel": 4, "stride": 2, "padding": 1}]
    autoenc.Autoencoder(epochs=1, settings={"model.encoder": layers}).fit(images).save("own.safetensors")
    command("export own.safetensors --out model.onnx")
    command("import model.onnx --out imported.safetensors")
    model, larger = autoenc.load("imported.safetensors"), np.tile(images[:2], (1, 1, 2, 3))
    np.save("larger.npy", larger)
    command("reconstruct imported.safetensors larger.npy --out outputs.npy")
    assert model.reconstruct(larger).shape == (2, 3, 32, 48)
    assert_array_equal(model.reconstruct(larger), np.load("outputs.npy"))


def test_a_discrete_code_is_whole_numbers_that_decode(command: Command) -> None:
    images = np.random.default_rng(0).integers(0, 256, (40, 16, 16), np.uint8)
    trained = autoenc.Autoencoder("fsq", epochs=1).fit(images)
    trained.save("model.safetensors")
    np.save("images.npy", images)
    command("encode model.safetensors images.npy --out codes.npy")
    codes = trained.transform(images)
    assert_array_equal(codes, np.load("codes.npy"), strict=True)
    assert len(trained.get_feature_names_out()) == codes.shape[1]
    np.testing.assert_allclose(trained.inverse_transform(codes), trained.model_.reconstruct(images), atol=1e-5)


def test_a_classifier_names_each_rows_class(command: Command, of_rows: autoenc.Model, rows: np.ndarray) -> None:
    of_rows.save("model.safetensors")
    np.save("rows.npy", rows)
    np.save("labels.npy", (rows[:, 0] > 20).astype(int))
    command("finetune model.safetensors --data rows.npy --labels labels.npy --no-reports --out classes.safetensors")
    labels = [int(found.label or -1) for found in autoenc.load("classes.safetensors").classify(rows)]
    assert np.mean(labels == np.load("labels.npy")) > 0.9


def test_a_series_takes_its_times_from_the_index_and_scores_each_row() -> None:
    wave = np.sin(np.arange(1500) / 5)
    normal = pd.DataFrame({"flow": wave, "head": wave**2}, pd.date_range("2024-01-01", periods=1500, freq="min"))
    model = autoenc.Autoencoder(epochs=8, settings={"data.series": 16}).fit(normal).model_
    faulty = normal.assign(flow=wave + 3 * (np.arange(1500) == 700)).iloc[::-1]
    found = model.anomalies(faulty)
    assert (len(found.scores), found.scores.argmax()) == (1500, 1499 - 700)
    assert found.episodes
