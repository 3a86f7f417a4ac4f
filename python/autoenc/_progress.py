"""The progress bar of one call."""

from typing import NoReturn

from tqdm.auto import tqdm


class Bar:
    """Unless it is `forced`, it shows only in a terminal or a notebook."""

    def __init__(self, forced: bool) -> None:
        self._forced = forced
        self._doing = ""
        self._bar: tqdm[NoReturn] | None = None

    def show(self, doing: str, done: int, total: int, loss: float | None) -> None:
        if self._bar is None or doing != self._doing:
            self.close()
            self._doing = doing
            hidden = False if self._forced else None
            self._bar = tqdm(desc=doing, total=total, initial=done, disable=hidden, leave=self._forced)
        if loss is not None:
            self._bar.set_postfix_str(f"loss {loss:.4g}", refresh=False)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
