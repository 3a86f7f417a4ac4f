"""Searching codes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from . import _native
from ._data import Data, FilePath, source
from ._errors import DataError

Distance: TypeAlias = Literal["centred", "cosine", "euclidean", "hamming"]
SearchBy: TypeAlias = Literal["both", "codes", "words"]


class Hit(NamedTuple):
    """An indexed row that a search found."""

    row: int
    """Its number among all indexed rows, from 0."""
    score: float
    name: str | None
    """Its file name or id."""
    label: str | None
    snippet: str | None
    """The start of its document."""


@dataclass(repr=False, eq=False)
class Index:
    """The codes of some data, with the model that made them. It comes from `Model.index` or `load_index`.

    Hits come best first. Documents are compared `by` their words and their codes, or by either alone.
    """

    _inner: _native.Index
    adapter: str | None = None
    verbose: bool | None = None

    def __len__(self) -> int:
        return len(self._inner)

    def __repr__(self) -> str:
        return f"<autoenc.Index of {len(self):,} rows>"

    def search(self, queries: Data, *, top: int = 10, by: SearchBy = "both") -> list[list[Hit]]:
        """The `top` nearest rows for each of `queries`."""
        if isinstance(queries, str) and not Path(queries).exists():
            raise FileNotFoundError(f"there is no file named {queries!r}; for a typed query, call `search_text`")
        return [[Hit(*hit) for hit in hits] for hits in self._inner.search(self, source(queries), by, top)]

    def search_text(self, text: str, *, top: int = 10, by: SearchBy = "both") -> list[Hit]:
        """The `top` nearest documents to a typed query, or in an index of words the nearest words."""
        return [Hit(*hit) for hit in self._inner.search_text(self, text, by, top)[0]]

    def search_like(self, row: int | str, *, top: int = 10, by: SearchBy = "both") -> list[Hit]:
        """The `top` nearest rows to the indexed row with this number or name, without that one."""
        if isinstance(row, int) and row < 0:
            raise DataError(f"the index has no row {row}")
        return [Hit(*hit) for hit in self._inner.search_like(self, row, by, top)[0]]

    def add(self, data: Data) -> None:
        """Appends more rows."""
        self._inner.add(self, source(data))

    def save(self, path: FilePath) -> None:
        """Writes the index file. One that is there already is replaced once the new one is complete."""
        self._inner.save(path)


def load_index(path: FilePath, *, adapter: str | None = None, verbose: bool | None = None) -> Index:
    """Opens an index file. It needs no device."""
    return Index(_native.Index.load(path), adapter, verbose)
