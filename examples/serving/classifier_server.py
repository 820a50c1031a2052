"""Serves a Hugging Face text classifier over the KServe v2 protocol, as Triton would.

    specinf online --listen 8000 --per-device -- python classifier_server.py --port {port}

It knows nothing of specinf. The model "classifier" takes `text` and gives `label` and `score`.
"""

import argparse
import asyncio
import json
import struct
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from transformers import AutoModelForSequenceClassification, AutoTokenizer

MOST_TEXTS = 64
METADATA = {
    "name": "classifier",
    "platform": "pytorch",
    "inputs": [{"name": "text", "datatype": "BYTES", "shape": [-1]}],
    "outputs": [
        {"name": "label", "datatype": "BYTES", "shape": [-1]},
        {"name": "score", "datatype": "FP32", "shape": [-1]},
    ],
}


class Classifier:
    def __init__(self, name: str) -> None:
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        self._model = AutoModelForSequenceClassification.from_pretrained(name).to(self._device)

    @torch.inference_mode()
    def classify(self, texts: list[str]) -> tuple[list[str], list[float]]:
        tokens = self._tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        scores, classes = self._model(**tokens.to(self._device)).logits.softmax(1).max(1)
        return [self._model.config.id2label[each] for each in classes.tolist()], scores.tolist()


def binary_strings(data: bytes) -> list[str]:
    """Triton's binary tensors, which tritonclient sends by default: a length before each string."""
    texts, start = [], 0
    while start < len(data):
        (size,) = struct.unpack_from("<I", data, start)
        texts.append(data[start + 4 : start + 4 + size].decode())
        start += 4 + size
    return texts


def texts_in(body: bytes, json_size: int) -> list[str]:
    (tensor,) = json.loads(body[:json_size])["inputs"]
    texts = tensor["data"] if "data" in tensor else binary_strings(body[json_size:])
    if not isinstance(texts, list) or not all(isinstance(each, str) for each in texts):
        raise ValueError("the data must be a flat list of strings")
    if not 1 <= len(texts) <= MOST_TEXTS:
        raise ValueError(f"send 1 to {MOST_TEXTS} texts")
    return texts


def application(classifier: Classifier) -> Starlette:
    # One thread runs the model, so that health checks are answered while it is held.
    model_thread = ThreadPoolExecutor(1)

    async def infer(request: Request) -> Response:
        body = await request.body()
        try:
            json_size = int(request.headers.get("Inference-Header-Content-Length", len(body)))
            texts = texts_in(body, json_size)
        except (ValueError, LookupError, TypeError, struct.error) as error:
            return JSONResponse({"error": f"expected one BYTES tensor: {error}"}, 400)
        labels, scores = await asyncio.wrap_future(model_thread.submit(classifier.classify, texts))
        outputs = [
            {"name": "label", "datatype": "BYTES", "shape": [len(texts)], "data": labels},
            {"name": "score", "datatype": "FP32", "shape": [len(texts)], "data": scores},
        ]
        return JSONResponse({"model_name": "classifier", "outputs": outputs})

    def fixed(path: str, content: dict[str, Any]) -> Route:
        async def answer(_: Request) -> Response:
            return JSONResponse(content)

        return Route(path, answer)

    return Starlette(
        routes=[
            fixed("/v2", {"name": "classifier_server", "version": "1", "extensions": []}),
            fixed("/v2/health/live", {"live": True}),
            fixed("/v2/health/ready", {"ready": True}),
            fixed("/v2/models/classifier", METADATA),
            fixed("/v2/models/classifier/ready", {"name": "classifier", "ready": True}),
            Route("/v2/models/classifier/infer", infer, methods=["POST"]),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="A text classifier behind KServe v2.")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument(
        "--model", default="distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    )
    arguments = parser.parse_args()
    uvicorn.run(application(Classifier(arguments.model)), port=arguments.port, access_log=False)


if __name__ == "__main__":
    main()
