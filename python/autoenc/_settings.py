"""Settings as the command's `--set` takes them."""

import json
from collections.abc import Mapping

import numpy as np


def assignments(settings: Mapping[str, object] | None) -> list[str]:
    return [f"{key}={_toml(value)}" for key, value in (settings or {}).items()]


def _toml(value: object) -> str:
    match value:
        case None:
            return "none"
        case np.generic() | np.ndarray():
            return _toml(value.tolist())
        case Mapping():
            return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(_toml, value)) + "]"
        case _:
            return json.dumps(value, ensure_ascii=False)
