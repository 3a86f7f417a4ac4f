"""The engines that are compared, and the command that times each on a case."""

from dataclasses import dataclass
from pathlib import Path

from processes import Command, Json, NotMeasured

PEERS = Path(__file__).resolve().parent / "peers"
STANDARD_BATCHES = {"deep": 256, "conv": 128, "unpool": 32}
INFERENCE_WORKLOADS = ("oidn", "oidn-small", "taesd")
TRAINING_ENGINES = ("autoenc", "pytorch", "pytorch-compile", "burn")
INFERENCE_ENGINES = ("autoenc", "pytorch", "pytorch-compile", "ncnn", "ort-webgpu", "ort-cpu")
SOFTWARE_ADAPTERS = ("llvmpipe", "lavapipe", "swiftshader", "basic render")


@dataclass(frozen=True)
class Case:
    """Training has a `batch`. Inference has one image, whose output has the `size` WIDTHxHEIGHT."""

    workload: str
    precision: str
    batch: int = 1
    size: str | None = None

    @property
    def extent(self) -> str:
        return self.size or f"batch {self.batch}"

    def __str__(self) -> str:
        return f"{self.workload} {self.extent} {self.precision}"


@dataclass
class Engines:
    """What is at hand on this machine."""

    autoenc: Command
    adapter: str
    torch_python: str
    torch: Json | None
    inference_python: str
    burn: Path | None
    steps: int | None

    @property
    def has_cuda(self) -> bool:
        return self.torch is not None and self.torch["device"] != "cpu"

    @property
    def is_software(self) -> bool:
        return any(name in self.adapter.lower() for name in SOFTWARE_ADAPTERS)

    def suited_to(self, case: Case) -> list[str]:
        """ONNX Runtime stands for the CPU at inference, and only in f32."""
        if case.size is None:
            return list(TRAINING_ENGINES)
        unsuited = {"pytorch": not self.has_cuda, "pytorch-compile": not self.has_cuda}
        unsuited["ort-cpu"] = case.precision != "f32"
        return [engine for engine in INFERENCE_ENGINES if not unsuited.get(engine)]

    def steps_for(self, case: Case) -> int:
        if case.size:
            return self.steps or (5 if self.is_software else 20)
        return self.steps or (20 if self.is_software else max(20, 200 * STANDARD_BATCHES[case.workload] // case.batch))

    def command(self, engine: str, case: Case, settings: str | None) -> Command:
        """`settings` are those that the engine found best in an earlier round."""
        steps = self.steps_for(case)
        shaping: Command = [*(["--size", case.size] if case.size else ["--batch", case.batch]), "--steps", steps]
        if engine == "autoenc":
            options = ["--precision", case.precision, "--json", *(["--round-trip"] if case.size else [])]
            return [*self.autoenc, case.workload, *shaping, *options]
        if engine.startswith("pytorch"):
            if self.torch is None:
                raise NotMeasured(f"{self.torch_python} cannot import torch; pass --python")
            script = PEERS / ("torch_inference_peer.py" if case.size else "torch_peer.py")
            options = ["--precision", precision_of(engine, case), *(["--compile"] if engine != "pytorch" else [])]
            return [self.torch_python, script, case.workload, *shaping, *options]
        if engine != "burn":
            options = ["--precision", case.precision, *(["--settings", settings] if settings else [])]
            return [self.inference_python, PEERS / "inference_peer.py", case.workload, engine, *shaping, *options]
        if self.burn is None:
            raise NotMeasured("not built; pass --burn or --build burn")
        # Burn has no indexed unpooling.
        if case.workload == "unpool" or case.precision != "f32":
            raise NotMeasured("its benchmark has only deep and conv, in f32")
        return [self.burn, case.workload, case.batch, steps, *(["cpu"] if self.is_software else [])]


def precision_of(engine: str, case: Case) -> str:
    """PyTorch's usual mixed precision for training is bf16."""
    return "bf16" if engine.startswith("pytorch") and case.precision == "f16" and not case.size else case.precision
