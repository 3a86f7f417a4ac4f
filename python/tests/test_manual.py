"""Runs the Python examples of the manual, on small stand-ins for the files that they name."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_run_and_give_a_code_for_each_row(
    page: str, frame: pd.DataFrame, posts: list[str], tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    frame[:100].to_csv("sales.csv", index=False)
    np.save("images.npy", np.random.default_rng(0).integers(0, 256, (60, 28, 28), dtype=np.uint8))
    np.save("labels.npy", np.arange(60) % 3)
    Path("notes").mkdir()
    for number, post in enumerate(posts[:30]):
        Path(f"notes/{number}.txt").write_text(post.replace("clutch", "rudder"))

    names: dict[str, Any] = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL):
        exec(block, names)
    assert names["codes"].shape == (100, 2)
