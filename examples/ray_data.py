"""Encodes and scores a large table with Ray Data, with one model in each worker.

    pip install . "ray[data]"
    python examples/ray_data.py MODEL TABLE.parquet OUT --workers 2

OUT becomes a folder of Parquet files: the table's columns, and for each row its `code` and its `score`. Ray starts a
local cluster, unless RAY_ADDRESS names one. With --compare, one process then does the same work, and the results must
agree.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import ray

import autoenc

BATCH_ROWS = 32_768


class Apply:
    """Ray pickles the model for each worker, which opens its own device at its first batch."""

    def __init__(self, model: autoenc.Model) -> None:
        self.model = model

    def __call__(self, batch: pa.Table) -> pa.Table:
        codes, scores = self.model.encode(batch), self.model.score(batch)
        code = pa.FixedSizeListArray.from_arrays(codes.ravel(), codes[0].size)
        return batch.append_column("code", code).append_column("score", pa.array(scores))


def with_ray(model: autoenc.Model, table: Path, out: Path, workers: int, gpus: float) -> None:
    results = ray.data.read_parquet(str(table)).map_batches(
        Apply,
        fn_constructor_args=[model],
        batch_format="pyarrow",
        batch_size=BATCH_ROWS,
        compute=ray.data.ActorPoolStrategy(size=workers),
        # The device does the work, so the cores stay free for reading and writing.
        num_cpus=0,
        num_gpus=gpus,
    )
    results.write_parquet(str(out))


def alone(model: autoenc.Model, table: Path, out: Path) -> None:
    for number, batch in enumerate(ds.dataset(table).to_batches(batch_size=BATCH_ROWS)):
        pq.write_table(Apply(model)(pa.Table.from_batches([batch])), out / f"{number}.parquet")


def check_equal(ours: Path, theirs: Path) -> None:
    """Ray's rows come in any order, so both are sorted by their own cells."""
    first, second = (pq.read_table(folder) for folder in (ours, theirs))
    order = [(name, "ascending") for name in first.column_names[:-2]]
    first, second = first.sort_by(order), second.sort_by(order)
    np.testing.assert_allclose(first["score"], second["score"], rtol=1e-3, atol=1e-3)
    codes = (table["code"].combine_chunks().flatten() for table in (first, second))
    np.testing.assert_allclose(next(codes), next(codes), rtol=1e-3, atol=1e-3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "table", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--gpus", type=float, default=0, help="the share of a GPU that Ray reserves for each worker")
    parser.add_argument("--compare", action="store_true")
    asked = parser.parse_args()
    if asked.out.exists():
        parser.error(f"{asked.out} exists already")
    model, rows = autoenc.load(asked.model, verbose=False), ds.dataset(asked.table).count_rows()

    ray.init()
    start = time.perf_counter()
    with_ray(model, asked.table.resolve(), asked.out.resolve(), asked.workers, asked.gpus)
    print(f"{asked.workers} workers: {rows:,} rows in {time.perf_counter() - start:.1f} s")
    ray.shutdown()
    if asked.compare:
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            alone(model, asked.table, Path(folder))
            print(f"One process: {rows:,} rows in {time.perf_counter() - start:.1f} s")
            check_equal(asked.out, Path(folder))
        print("The codes and the scores agree.")


if __name__ == "__main__":
    main()
