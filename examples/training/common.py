"""What the training examples share: small models with random weights, data, and a step loop."""

import argparse
import itertools
import os
from collections.abc import Iterator
from typing import Any

import torch
import transformers

VOCABULARY, WIDTH, LENGTH, ROWS = 512, 128, 32, 8
SIZE = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": 4 * WIDTH,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
FAMILIES = {
    "bert": ("BertConfig", "BertForMaskedLM"),
    "roberta": ("RobertaConfig", "RobertaForMaskedLM"),
    "llama": ("LlamaConfig", "LlamaForCausalLM"),
}


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--steps", type=int, help="default: until it is ended")
    return parser


def device() -> torch.device:
    """A GPU for each rank if there are enough, and otherwise the CPU."""
    if torch.cuda.device_count() < int(os.environ["LOCAL_WORLD_SIZE"]):
        return torch.device("cpu")
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    return torch.device("cuda", torch.cuda.current_device())


def join_ranks() -> torch.device:
    own = device()
    torch.distributed.init_process_group("nccl" if own.type == "cuda" else "gloo")
    return own


def start_deepspeed() -> None:
    """As across nodes: on one CPU node it would first compile collectives of its own."""
    import deepspeed

    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    deepspeed.init_distributed()


def small_model(family: str) -> Any:
    config, model = (getattr(transformers, name) for name in FAMILIES[family])
    torch.manual_seed(0)
    return model(config(**SIZE, use_cache=False))


def batches(steps: int | None, on: torch.device, seed: int) -> Iterator[torch.Tensor]:
    data = torch.Generator().manual_seed(seed)
    for _ in itertools.islice(itertools.count(), steps):
        yield torch.randint(2, VOCABULARY, (ROWS, LENGTH), generator=data).to(on)


def report(loss: torch.Tensor) -> None:
    if int(os.environ["RANK"]) == int(os.environ["WORLD_SIZE"]) - 1:
        print(f"loss {loss.item()!r}", flush=True)


def train(model: Any, data: Iterator[torch.Tensor]) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, foreach=False)
    for tokens in data:
        loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        report(loss)


class LlamaLayer(torch.nn.Module):
    """One layer from tensor to tensor, as pipelines need it."""

    def __init__(self, llama: Any, index: int) -> None:
        super().__init__()
        self.layer, self.rotation = llama.model.layers[index], llama.model.rotary_emb

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        places = torch.arange(hidden.shape[1], device=hidden.device)[None]
        return self.layer(hidden, position_embeddings=self.rotation(hidden, places))


def llama_layers() -> list[torch.nn.Module]:
    llama = small_model("llama")
    layers = [LlamaLayer(llama, index) for index in range(len(llama.model.layers))]
    return [llama.model.embed_tokens, *layers, torch.nn.Sequential(llama.model.norm, llama.lm_head)]


def next_token_loss(logits: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), tokens[:, 1:].flatten())
