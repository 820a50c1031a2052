"""Embeds batches of seeded token sequences with a pretrained Hugging Face model.

python -m specinf.workloads.infer --journal FILE
"""

import argparse
import hashlib
import itertools
import sys
import urllib.request
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import constants as hub
from transformers import BertConfig, BertModel

from specinf.workloads.journal import Journal, exit_on_sigterm

# Embedding a corpus is the commonest offline job, and this is the usual small model for it.
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ARCHITECTURE: dict[str, Any] = {
    "hidden_size": 384,
    "intermediate_size": 1536,
    "num_attention_heads": 12,
    "num_hidden_layers": 6,
}
BATCH_SHAPES = {"cpu": (8, 32), "cuda": (64, 128)}


def hub_answers() -> bool:
    """One short try: the hub's own client retries for minutes where there is no network."""
    if hub.HF_HUB_OFFLINE:
        return False
    request = urllib.request.Request(f"{hub.ENDPOINT}/{MODEL}/resolve/main/config.json")
    try:
        with urllib.request.urlopen(request, timeout=5):
            return True
    except OSError:
        return False


def pretrained(*, cached: bool) -> Any:
    try:
        return BertModel.from_pretrained(MODEL, local_files_only=cached)
    except OSError:
        return None


def load_model() -> tuple[Any, str]:
    """The model, and what its weights are."""
    model = pretrained(cached=True)
    if model is None and hub_answers():
        model = pretrained(cached=False)
    if model is not None:
        return model, "pretrained"
    print(f"{MODEL} cannot be downloaded: using random weights instead", file=sys.stderr)
    torch.manual_seed(0)
    return BertModel(BertConfig(**ARCHITECTURE)), "random"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=f"Offline inference with {MODEL}.")
    parser.add_argument("--journal", type=Path, required=True, help="file of JSON lines to write")
    parser.add_argument("--batches", type=int, help="default: until SIGTERM")
    parser.add_argument("--batch-size", type=int, help="default: 8 on a CPU, 64 on a GPU")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cpu", action="store_true", help="leave the GPUs alone")
    return parser.parse_args()


def main() -> None:
    exit_on_sigterm()
    arguments = parse_arguments()
    torch.set_num_threads(arguments.threads)
    device = "cuda" if not arguments.cpu and torch.cuda.is_available() else "cpu"
    rows, length = BATCH_SHAPES[device]
    rows = arguments.batch_size or rows
    model, weights = load_model()
    model.to(device).eval()
    data = torch.Generator().manual_seed(0)
    journal = Journal(
        arguments.journal,
        device=device,
        model=MODEL,
        weights=weights,
        batch_size=rows,
        length=length,
    )

    with torch.inference_mode():
        for _ in itertools.islice(itertools.count(), arguments.batches):
            tokens = torch.randint(model.config.vocab_size, (rows, length), generator=data)
            embeddings = model(tokens.to(device)).last_hidden_state.mean(dim=1).cpu()
            journal.add(digest=hashlib.sha256(embeddings.numpy().tobytes()).hexdigest()[:16])


if __name__ == "__main__":
    main()
