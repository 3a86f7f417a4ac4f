#!/usr/bin/env python3
"""Run the ONNX standard's tests of single operators. Each must give its result, or be refused by an operator's name.

Needs numpy and onnx.
"""

import re
import sys
import warnings
from collections import Counter, defaultdict
from functools import partial
from typing import Any

import numpy as np
import onnx
from common import Autoenc, Case, CommandFailure, Floats, argument_parser, compare, run_cases
from onnx.backend.test.case.node import collect_testcases

TOLERANCE = 1e-4
REFUSAL = 1


def operators(test: Any) -> set[str]:
    return {node.op_type for node in test.model.graph.node}


def fits(test: Any) -> bool:
    """Whether the test is a model of rows: f32 data with a first axis and no NaN, and arrays for everything else."""
    inputs, outputs = test.data_sets[0]
    arrays = bool(inputs) and all(isinstance(value, np.ndarray | np.generic) for value in [*inputs, outputs[0]])
    is_rows = arrays and inputs[0].dtype == np.float32 and inputs[0].ndim > 0 and inputs[0].size > 0
    return is_rows and not np.isnan(inputs[0]).any()


def with_one_input(test: Any) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(test.model)
    for declared, values in zip(model.graph.input[1:], test.data_sets[0][0][1:], strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), declared.name))
    del model.graph.input[1:]
    return model


def as_rows(data: Floats) -> Floats:
    return data if 2 <= data.ndim <= 4 else data.reshape(len(data), -1)


def outcome(test: Any, autoenc: Autoenc) -> tuple[str, str]:
    inputs, outputs = test.data_sets[0]
    onnx.save(with_one_input(test), autoenc.folder / "source.onnx")
    try:
        autoenc.import_model(autoenc.folder / "source.onnx")
        got = autoenc.apply("reconstruct", as_rows(inputs[0]))
    except CommandFailure as failure:
        named = operators(test) & set(re.findall(r"\w+", failure.message))
        if failure.status != REFUSAL or "panicked" in failure.message or not named:
            raise
        return "refused", " ".join(failure.message.split())
    return "right", compare("output", got.ravel(), np.ravel(outputs[0]).astype(np.float32), TOLERANCE)


def counted(test: Any, counts: dict[str, Counter[str]], autoenc: Autoenc) -> str:
    kind = "failed"
    try:
        kind, detail = outcome(test, autoenc)
    finally:
        for operator in operators(test):
            counts[operator][kind] += 1
    return f"{kind}, {detail}"


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("operators", help="names with commas between them, or `all`. A test may use only these")
    arguments = parser.parse_args()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = collect_testcases(None)
    known = set().union(*map(operators, tests))
    chosen = known if arguments.operators == "all" else set(arguments.operators.split(","))
    if chosen - known:
        parser.error(f"the standard has no test of {', '.join(sorted(chosen - known))}")
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    usable = [test for test in tests if operators(test) <= chosen and fits(test)]
    cases: dict[str, Case] = {test.name: partial(counted, test, counts) for test in usable}
    status = run_cases(arguments, cases)
    for operator, count in sorted(counts.items()):
        print(f"{operator}: {count['right']} right, {count['refused']} refused, {count['failed']} failed")
    return status


if __name__ == "__main__":
    sys.exit(main())
