"""Threads, signals, workers and the terminal."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import autoenc

ENDLESS = 1_000_000


def python(program: str, *arguments: object, **environment: str) -> subprocess.CompletedProcess[str]:
    line = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, env=os.environ | environment, timeout=300)


@pytest.fixture
def ctrl_c() -> Iterator[None]:
    """A background job starts with Ctrl-C ignored, and would pass that on to the processes that it starts."""
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, usual)


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_ends_training_and_the_device_still_works(of_rows: autoenc.Model, rows: np.ndarray) -> None:
    before = of_rows.encode(rows)
    # The timer's thread runs only if training has let go of the GIL.
    threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        autoenc.Autoencoder(epochs=ENDLESS).fit(rows)
    assert_array_equal(of_rows.encode(rows), before)


def test_a_signals_own_exception_ends_scoring(of_frame: autoenc.Model, frame: pd.DataFrame) -> None:
    def give_up(*_: object) -> None:
        raise TimeoutError

    large, usual = pd.concat([frame.drop(columns=["id", "made"])] * 3000), signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    try:
        with pytest.raises(TimeoutError):
            while True:
                of_frame.score(large)
    finally:
        signal.signal(signal.SIGALRM, usual)


def test_threads_share_a_model(of_rows: autoenc.Model, rows: np.ndarray) -> None:
    parts = np.split(rows, 40)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(of_rows.encode, parts)), [of_rows.encode(part) for part in parts])


def test_a_worker_gets_a_pickled_model(of_frame: autoenc.Model, frame: pd.DataFrame) -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_array_equal(pool.submit(of_frame.score, frame).result(), of_frame.score(frame))


def test_a_pickle_keeps_how_data_is_read(of_frame: autoenc.Model, frame: pd.DataFrame, tmp_path: Path) -> None:
    of_frame.save(tmp_path / "model")
    frame.to_csv(tmp_path / "parts.txt", sep="~", index=False)
    model = pickle.loads(pickle.dumps(autoenc.load(tmp_path / "model", settings={"data.delimiter": "~"})))
    assert_array_equal(model.encode(tmp_path / "parts.txt"), of_frame.encode(frame))


def test_the_device_is_opened_at_first_use(of_rows: autoenc.Model, tmp_path: Path) -> None:
    of_rows.save(tmp_path / "model")
    program = """
import autoenc, pickle, sys
model = pickle.loads(pickle.dumps(autoenc.load(sys.argv[1])))
print(model.input_shape, "sklearn" in sys.modules)
model.encode([[0.0] * 12])
"""
    done = python(program, tmp_path / "model", AUTOENC_ADAPTER="no such card")
    assert done.stdout == "(12,) False\n" and "DeviceError" in done.stderr


def test_a_fork_works_before_the_first_use_and_says_why_not_after_it(of_rows: autoenc.Model, tmp_path: Path) -> None:
    of_rows.save(tmp_path / "model")
    program = """
import autoenc, multiprocessing, sys
model = autoenc.load(sys.argv[1])
for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply(model.encode, [[[0.0] * 12]]).shape)
    model.encode([[0.0] * 12])
"""
    done = python(program, tmp_path / "model")
    assert done.stdout == "(1, 3)\n" and 'get_context("spawn")' in done.stderr


def test_nothing_is_printed_unless_a_bar_is_asked_for() -> None:
    program = "import autoenc, numpy; autoenc.Autoencoder(epochs=200, verbose={}).fit(numpy.eye(40))"
    quiet, verbose = (python(program.format(asked)) for asked in (None, True))
    assert (quiet.returncode, quiet.stdout, quiet.stderr) == (0, "", "")
    assert "train: 100%" in verbose.stderr and "loss" in verbose.stderr


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_leaves_the_command_a_checkpoint(tmp_path: Path) -> None:
    line = [Path(sys.executable).with_name("autoenc"), "train", "--set", "epochs=1000", "--out", tmp_path / "model"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as run:
        next(said for said in run.stderr or [] if said.startswith("epoch"))
        run.send_signal(signal.SIGINT)
        assert "--resume" in run.communicate()[1] and run.returncode == 130


def test_two_ray_workers_agree_with_one_process(of_frame: autoenc.Model, frame: pd.DataFrame, tmp_path: Path) -> None:
    of_frame.save(tmp_path / "model")
    frame.to_parquet(tmp_path / "parts.parquet")
    line = [sys.executable, Path(__file__).parents[2] / "examples/ray_data.py", "model", "parts.parquet", "out"]
    # Ray stays on the loopback address. Without this file it would ask the clouds' metadata services where it runs.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    off = dict.fromkeys(["RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"], "0")
    local = os.environ | off | {"RAY_ADDRESS": "local", "HOME": str(tmp_path)}
    done = subprocess.run([*line, "--compare"], cwd=tmp_path, env=local, capture_output=True, text=True, timeout=600)
    assert "The codes and the scores agree." in done.stdout, done.stderr
