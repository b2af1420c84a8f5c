"""Running an ONNX graph on the processor: in float32, in bfloat16 where that is native, or with 8-bit weights."""

from __future__ import annotations

import gc
import os
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hybridsearcher.errors import UnsupportedError
from hybridsearcher.extras import needs_extra

# Both otherwise report usage to their makers; ONNX Runtime from a thread that also keeps a forked process from exiting.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")

with needs_extra("embed"):
    import onnxruntime

# Seven bits a weight, since processors without VNNI overflow on eight.
_QUANTIZE = """
import sys
from onnxruntime.quantization import QuantType, quantize_dynamic
quantize_dynamic(*sys.argv[1:], ["MatMul"], per_channel=True, reduce_range=True, weight_type=QuantType.QInt8)
"""

_runtimes: weakref.WeakSet[object] = weakref.WeakSet()


class OnnxRuntime:
    """Safe to call from several threads."""

    def __init__(self, weights: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # Failures are raised; the runtime need not print them too.
        # Between calls, spinning threads would take the cores that the search itself needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
        self.inputs: list[str] = [node.name for node in self._session.get_inputs()]
        self.outputs: list[str] = [node.name for node in self._session.get_outputs()]
        _runtimes.add(self)

    def run(self, inputs: Mapping[str, Any], output: str) -> Any:
        return self._session.run([output], inputs)[0]


class OpenVino:
    """In bfloat16, with one stream for each of `threads` callers. It cannot be used after a fork."""

    def __init__(self, weights: Path, threads: int) -> None:
        import openvino

        settings = {
            "INFERENCE_PRECISION_HINT": "bf16",
            "NUM_STREAMS": str(threads),
            "INFERENCE_NUM_THREADS": str(threads),
        }
        self._model = openvino.Core().compile_model(str(weights), "CPU", settings)
        _runtimes.add(self)

    def run(self, inputs: Mapping[str, Any], output: str) -> Any:
        return self._model.create_infer_request().infer(dict(inputs))[output]


def has_bfloat16() -> bool:
    """Whether OpenVINO is installed, and the processor has AVX-512 BF16 or AMX."""
    import simsimd

    instructions = simsimd.get_capabilities()
    return bool(instructions["genoa"] or instructions["sapphire"]) and find_spec("openvino") is not None


def quantized(weights: Path) -> Path:
    """The graph with 8-bit matrices, which is made once and kept in the hub's cache."""
    import xxhash
    from huggingface_hub import cached_assets_path

    digest = xxhash.xxh3_128()
    for file in sorted(weights.parent.glob(f"{weights.name}*")):  # Large models keep their tensors beside the graph.
        with file.open("rb") as stream:
            while block := stream.read(2**20):
                digest.update(block)
    target = Path(cached_assets_path("hybridsearcher", subfolder="int8")) / f"{digest.hexdigest()}.onnx"
    if not target.exists():
        with needs_extra("embed"):
            import onnx  # noqa: F401
        # In a process of its own, since the quantizer configures the root logger and writes files beside its input.
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            made = Path(folder, target.name)
            ran = subprocess.run([sys.executable, "-c", _QUANTIZE, weights, made], capture_output=True, text=True)
            if ran.returncode:
                raise UnsupportedError(f"The model cannot be quantized: {ran.stderr.strip().splitlines()[-1]}")
            made.replace(target)
    return target


def _never_free_inherited_runtimes() -> None:
    """Freeing a runtime after a fork waits for ever for threads that the child does not have."""
    if kept := list(_runtimes):
        kept.append(kept)  # Only the collector could free a cycle, and it never looks at what is frozen.
        gc.freeze()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_free_inherited_runtimes)
