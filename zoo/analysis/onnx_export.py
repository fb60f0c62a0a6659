"""`zoo.export`: an ONNX file with normalisation inside, checked before it is kept."""

import io
import json
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.errors import ZooError, require_extra
from zoo.interfaces import Stream
from zoo.io.authorship import is_export, written_by_zoo
from zoo.io.files import PathLike, atomic, claim, flush
from zoo.model.composed import Model
from zoo.model.evaluation import open_model, open_predictor
from zoo.model.saved import save
from zoo.training.folder import files_read

TOLERANCE = 1e-4
LATENCY_STEPS = 20
# An ONNX file cannot exceed 2 GB. Weights beyond this size go into a second file.
MAX_INLINE_BYTES = 1800 * 2**20
# Batch sizes and shortest padded lengths: one pair to export with, and others to check with.
_TRACED, _CHECKED = (3, 5), ((7, 23), (1, 1), (2, 64))


class Deployed(nn.Module):
    """A model with plain tensors for arguments."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model, offsets = model, model.target.decode(np.zeros((1, model.target.outputs)))
        self.offsets = torch.from_numpy(offsets) if offsets.any() else None

    def forward(self, inputs: list[Tensor]) -> Tensor:
        """For each modality, values [B, T, D] or [B, D] and then lengths [B] → [B, K]"""
        streams = {
            name: Stream(values if values.dim() == 3 else values.unsqueeze(1), lengths)
            for name, values, lengths in zip(
                self.model.inputs, inputs[::2], inputs[1::2], strict=True
            )
        }
        predictions = self.model.head.predict(self.model(streams))
        return predictions if self.offsets is None else predictions.double() + self.offsets


def _example(model: Model, batch: int, steps: int, ragged: bool = True) -> list[Tensor]:
    """Noise like the training data. If `ragged`, lengths vary and each modality is absent once."""
    generator, inputs = torch.Generator().manual_seed(steps), []
    for number, (name, spec) in enumerate(model.inputs.items()):
        size = 1 if spec.kind == "vector" else steps + number * ragged * (steps > 1)
        if spec.kind == "raw_text":  # no longer than its tokenizer allows
            with _quietly():
                size = min(size, len(model.encoder_of[name].tokenise(["a " * size])[0]))
        lengths = torch.randint(1 if ragged else size, size + 1, (batch,), generator=generator)
        lengths[number + 1 : number + 2] *= not ragged
        if spec.numeric:
            normaliser = model.normaliser_of[name]
            values = (
                torch.randn(batch, size, spec.width, generator=generator) * normaliser.scale
                + normaliser.mean
            )
        else:
            values = torch.randint(5, 100, (batch, size, 1), generator=generator)
            if name == model.worded:  # two tokens to a word, after a special one
                numbers = ((torch.arange(size) - 1) // 2).expand(batch, -1)
                counts = (lengths // 2).clamp(min=1)[:, None].expand(-1, size)
                values = torch.cat([values, torch.stack([numbers, counts], dim=2)], dim=2)
        inputs += [values[:, 0].contiguous() if spec.kind == "vector" else values, lengths]
    return inputs


@contextmanager
def _quietly() -> Iterator[None]:
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)


def _weights_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def _convert(model: Model, names: list[str], path: Path) -> None:
    from onnxscript import ir

    batch, shapes = torch.export.Dim.DYNAMIC, []
    for spec in model.inputs.values():
        shapes += [{0: batch} if spec.kind == "vector" else {0: batch, 1: batch}, {0: batch}]
    with _quietly(), model.evaluating():
        program: Any = torch.onnx.export(
            Deployed(model).eval(),
            (_example(model, *_TRACED),),
            dynamic_shapes=(shapes,),
            input_names=names,
            output_names=["prediction"],
            dynamo=True,
            verbose=False,
        )
    graph = program.model.graph
    for value in graph.inputs:
        value.shape[0] = "batch"
        if len(value.shape) == 3:
            value.shape[1] = f"{value.name}_steps"
    graph.outputs[0].shape[0] = "batch"
    for node in graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    inputs = {
        name: {"columns": spec.columns, "extraction": spec.extraction and asdict(spec.extraction)}
        for name, spec in model.inputs.items()
    }
    program.model.metadata_props["fusion_zoo"] = json.dumps(
        model.target.facts() | {"inputs": inputs}
    )
    size = sum(weight.const_value.nbytes for weight in graph.initializers.values())
    external = _weights_file(path).name if size > MAX_INLINE_BYTES else None
    ir.save(program.model, path, format="protobuf", external_data=external)


def _milliseconds(work: Callable[[], object]) -> float:
    seconds: list[float] = []
    while len(seconds) < 5 or (len(seconds) < 200 and sum(seconds) < 0.3):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return 1e3 * float(np.median(seconds))


def _write_checked(model: Model, path: Path) -> dict[str, Any]:
    runtime = require_extra("onnxruntime", "export", "Exporting")
    names = [f"{name}{ending}" for name in model.inputs for ending in ("", "_lengths")]
    refusal = "This model cannot be exported, so nothing was written"
    deployed, options = Deployed(model), runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")

    def run(inputs: list[Tensor]) -> Any:
        return session.run(None, {n: t.numpy() for n, t in zip(names, inputs, strict=True)})[0]

    with model.evaluating():
        examples = [_example(model, *size) for size in _CHECKED]
        expected = [deployed(inputs).numpy() for inputs in examples]
        try:
            _convert(model, names, path)
            session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
            found = list(map(run, examples))
        except Exception as error:
            cause = error.__cause__ or error
            reason = " ".join(str(cause).split())[:300]
            raise ZooError(f"{refusal}: {type(cause).__name__}: {reason}") from error
        # Absolute for outputs up to 1, and relative to their size beyond.
        difference = max(
            float(np.abs(a - b).max() / max(1, np.abs(b).max()))
            for a, b in zip(found, expected, strict=True)
        )
        if not all(np.isfinite(values).all() for values in found) or difference > TOLERANCE:
            raise ZooError(f"{refusal}: onnxruntime differs from torch by {difference:.2g}.")
        single = _example(model, 1, LATENCY_STEPS, ragged=False)
        latency = {
            "torch": _milliseconds(lambda: deployed(single)),
            "onnxruntime": _milliseconds(lambda: run(single)),
        }
    inputs = {
        value.name: {"shape": value.shape, "type": value.type} for value in session.get_inputs()
    }
    return {"inputs": inputs, "difference": difference, "latency_ms": latency}


def _outside(model: Model) -> dict[str, str]:
    """By modality, what must be done to it before the ONNX file takes it."""
    steps = {}
    for name, spec in model.inputs.items():
        own = [f"the extractor {spec.extraction.choice['name']}"] if spec.extraction else []
        own += ["tokenising"] * (spec.kind == "raw_text")
        own += ["turning categories into indicators"] * bool(spec.vocabulary)
        steps[name] = " and ".join(own)
    return {name: text for name, text in steps.items() if text}


def export(saved: PathLike | Model, output: PathLike, *, force: bool = False) -> dict[str, Any]:
    """Write an ONNX file with dynamic batch and time. Returns its inputs, its largest difference
    from torch in the check, the time for one sample in torch and in onnxruntime, and the file
    that holds the `weights` if they are too large to go inside.

    An `output` that ends in `.safetensors` gets the whole checkpoint instead, in that one file."""
    path = claim(output, force, files_read(saved))
    if path.suffix.lower() == ".safetensors":
        save(open_predictor(saved, "cpu"), path, force=force)
        return {"output": str(path)}
    require_extra("onnxscript", "export", "Exporting")
    model, weights = open_model(saved, "cpu"), _weights_file(path)
    if model.context:
        raise ZooError(
            "A model with model.context reads whole conversations, and an ONNX file takes single "
            "samples, so nothing was written. Deploy it with `zoo predict` or `zoo.load`."
        )
    with atomic(path) as scratch:
        facts = _write_checked(model, scratch)
        if external := _weights_file(scratch).exists():
            claim(weights, force, files_read(saved))
            flush(_weights_file(scratch))
        stale = is_export(path, weights.name.encode()) and written_by_zoo(weights)
        if external:
            path.unlink(missing_ok=True)  # the old graph must never meet the new weights
            _weights_file(scratch).replace(weights)
    if stale and not external:
        weights.unlink()
    return {
        "output": str(path),
        "weights": str(weights) if external else None,
        **facts,
        "outside": _outside(model),
    }
