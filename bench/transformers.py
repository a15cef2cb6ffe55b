#!/usr/bin/env python3
"""Check and time Lanner beside ONNX Runtime and OpenVINO on transformer and audio models.

Models come from huggingface.co. ViT, whisper and distilgpt2 are exported on first use, which needs
`pip install optimum-onnx`. silero-vad and magika join if NAME/model.onnx is in the folder of
models. The engines take turns in short rounds, in processes of their own that are suspended while
they wait. Figures are median milliseconds for one call through each engine's Python API.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from engines import Arrays, Feeds, Run, Setup, relative_error, take_turns
from numpy.typing import NDArray

PEERS = ("onnxruntime", "openvino")
MAX_RELATIVE_ERROR = 1e-3
DOWNLOADS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
EXPORTS = {
    "vit": ("google/vit-base-patch16-224", "image-classification"),
    "distilgpt2": ("distilbert/distilgpt2", "text-generation-with-past"),
    "whisper": ("openai/whisper-tiny", "automatic-speech-recognition"),
}


@dataclass
class Case:
    """A model and a series of calls to it.

    Attributes
    ----------
    model : str
    calls : list of dict
        The inputs of each call.
    carried : dict
        For inputs that the call before supplies, the position of that output.
    """

    model: str
    calls: list[Feeds]
    carried: dict[str, int]

    def play(self, run: Run) -> Arrays:
        """Make every call, and return the outputs of the last."""
        outputs: Arrays = []
        for feeds in self.calls:
            outputs = run(feeds | {name: outputs[i] for name, i in self.carried.items() if outputs})
        return outputs


def make_cases() -> dict[str, Case]:
    """Return every case by name, with seeded inputs."""
    rng = np.random.default_rng(0)

    def noise(*shape: int) -> NDArray[np.float32]:
        return rng.standard_normal(shape, np.float32)

    def sentences(batch: int, length: int) -> Feeds:
        ids = rng.integers(1000, 30000, (batch, length))
        mask = np.arange(length) < length - np.arange(batch)[:, None] % (length // 2)
        return {"input_ids": ids, "attention_mask": mask * 1, "token_type_ids": ids * 0}

    def next_token(position: int) -> Feeds:
        return {
            "input_ids": rng.integers(0, 50000, (1, 1)),
            "attention_mask": np.ones((1, position + 1), np.int64),
            "position_ids": np.array([[position]]),
        }

    past = [f"past_key_values.{layer}.{part}" for layer in range(6) for part in ("key", "value")]
    tokens = [next_token(position) for position in range(64, 80)]
    tokens[0] |= {name: noise(1, 12, 64, 64) for name in past}
    chunks: list[Feeds] = [{"input": noise(1, 576) / 9, "sr": np.array(16000)} for _ in range(50)]
    chunks[0]["state"] = np.zeros((2, 1, 128), np.float32)
    phonemes: Feeds = {
        "input": rng.integers(3, 100, (1, 60)),
        "input_lengths": np.array([60]),
        "scales": np.array([0, 1, 0], np.float32),
    }
    # More lengths than any engine's cache of plans holds.
    lengths = [sentences(1, length) for length in rng.permutation(np.arange(8, 88))]
    return {
        **{
            f"minilm-{batch}x{length}": Case("minilm", [sentences(batch, length)], {})
            for batch in (1, 16)
            for length in (16, 256)
        },
        "minilm-new-lengths": Case("minilm", lengths, {}),
        "vit": Case("vit", [{"pixel_values": noise(1, 3, 224, 224)}], {}),
        "whisper": Case("whisper", [{"input_features": noise(1, 80, 3000) / 2}], {}),
        "distilgpt2": Case("distilgpt2", tokens, {name: i + 1 for i, name in enumerate(past)}),
        "piper": Case("piper", [phonemes], {}),
        "silero-vad": Case("silero-vad", chunks, {"state": 1}),
        "magika": Case("magika", [{"bytes": rng.integers(0, 256, (1, 2048), np.int32)}], {}),
    }


def find_model(name: str, folder: Path) -> Path:
    """Return the path of a model, downloading or exporting it where that can be done."""
    if name in DOWNLOADS:
        from huggingface_hub import hf_hub_download

        path = folder / name / DOWNLOADS[name][1]
        if not path.exists():
            hf_hub_download(*DOWNLOADS[name], local_dir=folder / name)
        return path
    path = folder / name / ("encoder_model.onnx" if name == "whisper" else "model.onnx")
    if name in EXPORTS and not path.exists():
        model, task = EXPORTS[name]
        command = ["optimum-cli", "export", "onnx", "-m", model, "--task", task, str(path.parent)]
        subprocess.run(command, check=True)
    return path


def race(case: Case, path: Path, threads: int, rounds: int) -> tuple[dict[str, float], float]:
    """Return milliseconds for each engine that can run the case, and Lanner's error."""
    totals, outputs = take_turns((*PEERS, "lanner"), Setup(path, threads), case.play, rounds)
    times = {engine: total / len(case.calls) for engine, total in totals.items()}
    return times, relative_error(outputs["lanner"], outputs["onnxruntime"])


def reference_share(case: Case, path: Path, threads: int) -> float:
    """Return the share of the time of the case's first call that reference kernels take."""
    import lanner

    model = lanner.load(path, threads=threads)
    model.run(case.calls[0])
    steps = model.profile(case.calls[0])
    plain = sum(step.seconds for step in steps if step.kernel == "reference")
    return plain / sum(step.seconds for step in steps)


def main() -> None:
    """Print a table of the cases, and fail if Lanner's results are wrong."""
    cases = make_cases()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(cases)}")
    parser.add_argument("--models", type=Path, default=Path("build/models"), help="their folder")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if unknown := set(args.cases) - set(cases):
        parser.error(f"no case is named {', '.join(sorted(unknown))}")

    engines, ratios, worst = (*PEERS, "lanner"), [], 0.0
    print(f"{'':20}" + "".join(f"{name:>12}" for name in (*engines, "ratio", "error", "reference")))
    for name in args.cases or cases:
        case = cases[name]
        path = find_model(case.model, args.models)
        if not path.exists():
            print(f"{name:20}skipped: there is no {path}")
            continue
        times, error = race(case, path, args.threads, args.rounds)
        ratio = min(times[peer] for peer in PEERS if peer in times) / times["lanner"]
        ratios += [ratio] if case.model in DOWNLOADS | EXPORTS else []
        worst = max(worst, error)
        cells = "".join(f"{times[e]:12.3f}" if e in times else f"{'-':>12}" for e in engines)
        share = reference_share(case, path, args.threads)
        print(f"{name:20}{cells}{ratio:12.2f}{error:12.1e}{share:12.1%}", flush=True)
    if ratios:
        print(f"geometric mean over the hub's models: {statistics.geometric_mean(ratios):.2f}")
    if worst > MAX_RELATIVE_ERROR:
        raise SystemExit(f"Lanner differs from ONNX Runtime by {worst:.1e}")


if __name__ == "__main__":
    main()
