"""Data and models that the tests share. They test the installed package."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest

import autoenc

TOPICS = [
    "engine piston fuel exhaust gearbox clutch brake wheel",
    "flour butter oven dough yeast sugar knead loaf",
    "orbit rocket comet planet telescope galaxy lunar launch",
]


@pytest.fixture
def command(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Callable[[str], Any]:
    """Runs the installed command in a new working folder, and gives its JSON."""
    monkeypatch.chdir(tmp_path)

    def run(line: str) -> Any:
        program = Path(sys.executable).with_name("autoenc")
        done = subprocess.run([program, *line.split(), "--json"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture(scope="session")
def rows() -> np.ndarray:
    random = np.random.default_rng(0)
    return (random.normal(size=(400, 3)) @ random.normal(size=(3, 12)) * 5 + 20).astype(np.float32)


@pytest.fixture(scope="session")
def frame() -> pd.DataFrame:
    """Its `weight` follows from its `length`, and so do its `size` and `heavy`."""
    random = np.random.default_rng(0)
    length = random.uniform(10, 30, 600)
    table = pd.DataFrame(
        {
            "id": [f"part-{number}" for number in range(600)],
            "length": length,
            "weight": 3 * length + random.normal(size=600) / 2,
            "holes": random.integers(0, 5, 600),
            "size": np.where(length > 20, "large", "=small"),
            "heavy": length > 25,
            "made": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 10**7, 600), unit="s"),
        }
    )
    table.loc[::50, "weight"] = np.nan
    return table


@pytest.fixture(scope="session")
def posts() -> list[str]:
    """Post `i` is on topic `i % 3`."""
    random = np.random.default_rng(0)
    return [" ".join(random.choice(TOPICS[number % 3].split(), 12)) for number in range(150)]


@pytest.fixture(scope="session")
def of_rows(rows: np.ndarray) -> autoenc.Model:
    return autoenc.Autoencoder(epochs=30).fit(rows).model_


@pytest.fixture(scope="session")
def of_frame(frame: pd.DataFrame) -> autoenc.Model:
    return autoenc.Autoencoder(epochs=40).fit(frame).model_
