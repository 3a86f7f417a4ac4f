#!/usr/bin/env python3
"""Import ONNX files that could give a wrong result at another size, lose data, or take all memory.

Needs numpy, onnx and onnxruntime.
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from common import MODEL, Autoenc, Case, CommandFailure, Failure, argument_parser, compare, run_cases
from numpy.typing import ArrayLike
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info

SOURCE = "source.onnx"
WEIGHT = np.random.default_rng(0).random((2, 2, 3, 3), dtype=np.float32)


def write(
    autoenc: Autoenc, nodes: list[onnx.NodeProto], stored: dict[str, ArrayLike], sides: Sequence[int | str]
) -> Path:
    takes = make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["rows", 2, *sides])
    gives = make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    tensors = [onnx.numpy_helper.from_array(np.asarray(values), name) for name, values in stored.items()]
    graph = make_graph(nodes, "odd", [takes], [gives], tensors)
    model, path = make_model(graph, ir_version=8, opset_imports=[make_opsetid("", 17)]), autoenc.folder / SOURCE
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=100)
    return path


def refused(autoenc: Autoenc, cause: str, *command: str) -> str:
    try:
        autoenc.run(*command)
    except CommandFailure as failure:
        if cause in failure.message:
            return f"refused: {cause}"
        raise
    raise Failure(f"`{command[0]}` was not refused")


def same_as_runtime(autoenc: Autoenc, side: int) -> str:
    rows = np.random.default_rng(0).random((3, 2, side, side), dtype=np.float32)
    wanted = onnxruntime.InferenceSession(autoenc.folder / SOURCE).run(None, {"x": rows})[0]
    return compare("output", autoenc.apply("reconstruct", rows), wanted, 1e-4)


def size_as_a_number(autoenc: Autoenc) -> str:
    nodes = [
        make_node("ReduceSum", ["x", "axes"], ["sum"]),
        make_node("Div", ["sum", "pixels"], ["mean"]),
        make_node("Sub", ["x", "mean"], ["y"]),
    ]
    autoenc.import_model(write(autoenc, nodes, {"axes": [2, 3], "pixels": np.float32(16)}, [4, 4]))
    larger = autoenc.save("larger.npy", np.zeros((1, 2, 6, 6), dtype=np.float32))
    refused(autoenc, "[2, 4, 4]", "reconstruct", MODEL, larger, "--out", "wrong.npy")
    refused(autoenc, "one shape", "import", SOURCE, "--input", "2,6,6", "--out", "wrong.safetensors")
    return same_as_runtime(autoenc, 4)


def one_side_as_a_number(autoenc: Autoenc) -> str:
    nodes = [
        make_node("ReduceSum", ["x", "axes"], ["sum"]),
        make_node("Div", ["sum", "width"], ["mean"]),
        make_node("Sub", ["x", "mean"], ["y"]),
    ]
    write(autoenc, nodes, {"axes": [3], "width": np.float32(4)}, ["height", 4])
    refused(autoenc, "one size at a time", "import", SOURCE, "--out", MODEL)
    refused(autoenc, "one shape", "import", SOURCE, "--input", "2,4,8", "--out", MODEL)
    autoenc.run("import", SOURCE, "--input", "2,4,4", "--out", MODEL)
    wider = autoenc.save("wider.npy", np.zeros((1, 2, 4, 8), dtype=np.float32))
    refused(autoenc, "[2, 4, 4]", "reconstruct", MODEL, wider, "--out", "wrong.npy")
    return same_as_runtime(autoenc, 4)


def padding_by_remainder(autoenc: Autoenc) -> str:
    node = make_node("Conv", ["x", "w"], ["y"], auto_pad="SAME_LOWER", strides=[2, 2])
    write(autoenc, [node], {"w": WEIGHT}, ["height", "width"])
    refused(autoenc, "one size at a time", "import", SOURCE, "--out", MODEL)
    autoenc.run("import", SOURCE, "--input", "2,9,9", "--out", MODEL)
    return same_as_runtime(autoenc, 9)


def weights_beside_it(autoenc: Autoenc) -> str:
    write(autoenc, [make_node("Conv", ["x", "w"], ["y"])], {"w": WEIGHT}, [4, 4])
    return refused(autoenc, "one of the inputs", "import", SOURCE, "--out", "weights.bin", "--force")


def single_slope(autoenc: Autoenc) -> str:
    nodes = [make_node("Unsqueeze", ["act.weight", "axes"], ["slope"]), make_node("PRelu", ["x", "slope"], ["y"])]
    autoenc.import_model(write(autoenc, nodes, {"act.weight": np.array([0.25], np.float32), "axes": [1, 2]}, [4, 4]))
    if json.loads(autoenc.run("inspect", MODEL, "--json"))["parameters"] != 1:
        raise Failure("the slope is not trained")
    return same_as_runtime(autoenc, 4)


def endless_constants(autoenc: Autoenc) -> str:
    nodes = [make_node("ConstantOfShape", ["shape"], ["0"])]
    nodes += [make_node("Neg", [str(number)], [str(number + 1)]) for number in range(1000)]
    write(autoenc, [*nodes, make_node("Add", ["x", "1000"], ["y"])], {"shape": [256, 256]}, [256, 256])
    return refused(autoenc, "more constants", "import", SOURCE, "--out", MODEL)


def long_product(autoenc: Autoenc) -> str:
    nodes = [
        make_node("ReduceProd", ["factors"], ["product"]),
        make_node("Cast", ["product"], ["gain"], to=onnx.TensorProto.FLOAT),
        make_node("Mul", ["x", "gain"], ["y"]),
    ]
    sizes = [make_node("Shape", ["x"], ["shape"]), make_node("Gather", ["shape", "axes"], ["factors"])]
    write(autoenc, [*sizes, *nodes], {"axes": [2] * 70}, ["height", "width"])
    refused(autoenc, "so many sizes", "import", SOURCE, "--input", "2,1,1", "--out", MODEL)
    autoenc.import_model(write(autoenc, nodes, {"factors": [2] + [1] * 68 + [3]}, [4, 4]))
    return same_as_runtime(autoenc, 4)


def main() -> int:
    cases: list[Case] = [
        size_as_a_number,
        one_side_as_a_number,
        padding_by_remainder,
        weights_beside_it,
        single_slope,
        endless_constants,
        long_product,
    ]
    return run_cases(argument_parser(__doc__).parse_args(), {case.__name__: case for case in cases})


if __name__ == "__main__":
    sys.exit(main())
