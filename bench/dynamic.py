"""Time the dynamically quantised all-MiniLM-L6-v2, from huggingface.co, beside ONNX Runtime."""

from pathlib import Path

import numpy as np
from engines import Setup, take_turns
from huggingface_hub import hf_hub_download
from race import Call


def main() -> None:
    """Print median milliseconds on 2 threads, for a few sizes of input."""
    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"))
    setup = Setup(path=path, threads=2, precision="fp32", outputs=["last_hidden_state"])
    for shape in (1, 16), (1, 256), (16, 16):
        feeds = {
            "input_ids": np.random.default_rng(0).integers(1000, 20000, shape),
            "attention_mask": np.ones(shape, np.int64),
            "token_type_ids": np.zeros(shape, np.int64),
        }
        times, _ = take_turns(("onnxruntime", "lanner"), setup, Call(feeds), rounds=5)
        theirs, ours = times["onnxruntime"], times["lanner"]
        print(f"{shape}: ONNX Runtime {theirs:.2f}, Lanner {ours:.2f}, ratio {theirs / ours:.2f}")


if __name__ == "__main__":
    main()
