"""What a call decided or found, such as the columns that it left out."""

import logging

_logger = logging.getLogger("autoenc")


def log(notes: list[str]) -> None:
    if _logger.isEnabledFor(logging.INFO):
        for note in notes:
            _logger.info("%s", note)
