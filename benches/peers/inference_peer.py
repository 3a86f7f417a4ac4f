#!/usr/bin/env python3
"""Time an inference workload in ncnn or ONNX Runtime, from a host array to a host array, and print it as JSON.

Each result is first compared with ONNX Runtime's on the CPU. Without --settings, all of the engine's are timed, and
the fastest counts. Needs: pip install numpy onnx onnxruntime onnxruntime-ep-webgpu ncnn
"""

import argparse
import functools
import json
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from networks import WORKLOADS, Array, Network, checked_error
from timing import Run, step_ms

Engine = Callable[[Array], Array]

# The options of ncnn that each of its settings turns off, and ONNX Runtime's layouts. The defaults come first.
NCNN_SETTINGS = {
    "default": [],
    "winograd23": ["use_winograd43_convolution"],
    "no-winograd": ["use_winograd_convolution"],
    "f32-arithmetic": ["use_fp16_arithmetic"],
}
SETTINGS = {"ncnn": list(NCNN_SETTINGS), "ort-webgpu": ["NHWC", "NCHW"], "ort-cpu": ["default"]}
NCNN_LAYERS = {
    "MaxPool": ("Pooling", "0=0 1=2 2=2"),
    "Resize": ("Interp", "0=1 1=2.0 2=2.0"),
    "Concat": ("Concat", "0=0"),
    "Add": ("BinaryOp", "0=0"),
    "Relu": ("ReLU", ""),
}
ONNX_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "Conv": {"kernel_shape": [3, 3], "pads": [1] * 4},
    "MaxPool": {"kernel_shape": [2, 2], "strides": [2, 2]},
    "Resize": {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"},
    "Concat": {"axis": 1},
}


def to_onnx(net: Network, shape: tuple[int, ...], f16: bool) -> bytes:
    """A model from `input` to `output`, which are f32 whatever it computes in."""
    from onnx import TensorProto, helper, numpy_helper

    nodes, tensors = [], [numpy_helper.from_array(np.array([1, 1, 2, 2], "f4"), "twice")]

    def add(operation: str, inputs: list[str], output: str) -> None:
        nodes.append(helper.make_node(operation, inputs, [output], **ONNX_ATTRIBUTES.get(operation, {})))

    nodes.append(helper.make_node("Cast", ["input"], ["v0"], to=TensorProto.FLOAT16 if f16 else TensorProto.FLOAT))
    for i, node in enumerate(net.nodes, 1):
        inputs = [f"v{k}" for k in node.inputs] + (["", "twice"] if node.operation == "Resize" else [])
        for k, weight in enumerate(node.weights):
            inputs.append(f"w{i}_{k}")
            tensors.append(numpy_helper.from_array(weight.astype("f2" if f16 else "f4"), inputs[-1]))
        if node.operation == "ConvRelu":
            add("Conv", inputs, f"sum{i}")
            add("Relu", [f"sum{i}"], f"v{i}")
        else:
            add(node.operation, inputs, f"v{i}")
    nodes.append(helper.make_node("Cast", [f"v{len(net.nodes)}"], ["output"], to=TensorProto.FLOAT))
    ends = [("input", shape), ("output", (1, 3, None, None))]
    source, result = (helper.make_tensor_value_info(name, TensorProto.FLOAT, dims) for name, dims in ends)
    graph = helper.make_graph(nodes, "peer", [source], [result], tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return bytes(model.SerializeToString())


@functools.cache
def webgpu_device() -> Any:
    import onnxruntime
    import onnxruntime_ep_webgpu as plugin

    onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    return next(device for device in onnxruntime.get_ep_devices() if device.ep_name == plugin.get_ep_name())


def onnx_runtime(model: bytes, webgpu_layout: str | None) -> Engine:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    if webgpu_layout:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        # autoenc runs without bounds checks too.
        settings = {"preferredLayout": webgpu_layout, "validationMode": "disabled", "enableRobustness": "0"}
        options.add_provider_for_devices([webgpu_device()], {**settings, "powerPreference": "high-performance"})
    session = onnxruntime.InferenceSession(model, options)
    return lambda x: session.run(None, {"input": x})[0]


def to_ncnn(net: Network) -> tuple[str, bytes]:
    """The contents of a model's `param` and `bin` files."""
    uses, lines, data = Counter(k for node in net.nodes for k in node.inputs), ["Input input 0 1 v0"], b""
    copies = {k: [f"v{k}_{n}" for n in range(count)] for k, count in uses.items() if count > 1}
    blobs = len(net.nodes) + 1 + sum(map(len, copies.values()))
    for i, node in enumerate(net.nodes, 1):
        if i - 1 in copies:
            lines.append(f"Split split{i} 1 {uses[i - 1]} v{i - 1} {' '.join(copies[i - 1])}")
        if node.weights:
            (kernel, bias), relu = node.weights, int(node.operation == "ConvRelu")
            kind, settings = "Convolution", f"0={len(bias)} 1=3 4=1 5=1 6={kernel.size} 9={relu}"
            data += bytes(4) + kernel.tobytes() + bias.tobytes()
        else:
            kind, settings = NCNN_LAYERS[node.operation]
        names = [copies[k].pop() if k in copies else f"v{k}" for k in node.inputs]
        lines.append(f"{kind} node{i} {len(names)} 1 {' '.join(names)} v{i} {settings}")
    return "\n".join(["7767517", f"{len(lines)} {blobs}", *lines, ""]), data


def ncnn_vulkan(net: Network, f16: bool, settings: str) -> Engine:
    import ncnn

    if ncnn.get_gpu_count() == 0:
        raise RuntimeError("ncnn finds no Vulkan device")
    engine = ncnn.Net()
    engine.opt.use_vulkan_compute = True
    engine.opt.use_fp16_packed = engine.opt.use_fp16_storage = engine.opt.use_fp16_arithmetic = f16
    for option in NCNN_SETTINGS[settings]:
        setattr(engine.opt, option, False)
    engine.set_vulkan_device(ncnn.get_default_gpu_index())
    with tempfile.TemporaryDirectory() as folder:
        text, data = to_ncnn(net)
        Path(folder, "param").write_text(text)
        Path(folder, "bin").write_bytes(data)
        engine.load_param(f"{folder}/param")
        engine.load_model(f"{folder}/bin")

    def run(x: Array) -> Array:
        extractor = engine.create_extractor()
        extractor.input("v0", ncnn.Mat(x[0]).clone())
        return np.array(extractor.extract(f"v{len(net.nodes)}")[1])[None]

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("engine", choices=SETTINGS)
    parser.add_argument("--size", default="256x192", metavar="WIDTHxHEIGHT", help="of the output; multiples of 16")
    parser.add_argument("--precision", choices=["f32", "f16"], default="f32")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--settings", choices=[name for names in SETTINGS.values() for name in names])
    args = parser.parse_args()

    os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    net, f16 = WORKLOADS[args.workload](), args.precision == "f16"
    x = net.random_input(*map(int, args.size.split("x")))
    wanted = onnx_runtime(to_onnx(net, x.shape, f16=False), None)(x)

    def prepare(settings: str) -> tuple[Run, dict[str, Any]]:
        start = time.perf_counter()
        if args.engine == "ncnn":
            engine = ncnn_vulkan(net, f16, settings)
        else:
            engine = onnx_runtime(to_onnx(net, x.shape, f16), settings if args.engine == "ort-webgpu" else None)
        output, first_step_s = engine(x), round(time.perf_counter() - start, 2)

        def run(steps: int) -> None:
            for _ in range(steps):
                engine(x)

        error = checked_error(output, wanted, args.precision)
        return run, {"settings": settings, "first_step_s": first_step_s, "relative_error": error}

    results, faults = [], []
    for settings in [args.settings] if args.settings else SETTINGS[args.engine]:
        if f16 or settings != "f32-arithmetic":
            try:
                run, facts = prepare(settings)
            except ValueError as fault:
                faults.append(f"{settings}: {fault}")
                continue
            results.append({"round_trip_ms": step_ms(run, args.steps), **facts})
    if not results:
        raise SystemExit("; ".join(faults) or "those settings are for f16")
    # Only the first settings met cold caches.
    best = min(results, key=lambda result: result["round_trip_ms"]) | {"first_step_s": results[0]["first_step_s"]}
    if args.engine == "ncnn":
        import ncnn

        best["adapter"] = ncnn.get_gpu_info(ncnn.get_default_gpu_index()).device_name()
    print(json.dumps(best), flush=True)
    os._exit(0)  # ncnn can crash while Python shuts down.


if __name__ == "__main__":
    main()
