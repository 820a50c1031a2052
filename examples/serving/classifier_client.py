"""Classifies texts with NVIDIA's tritonclient: classifier_client.py HOST:PORT TEXT..."""

import argparse

import numpy as np
from tritonclient.http import InferenceServerClient, InferInput


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    parser.add_argument("texts", nargs="+")
    arguments = parser.parse_args()
    tensor = InferInput("text", [len(arguments.texts)], "BYTES")
    tensor.set_data_from_numpy(np.array(arguments.texts, dtype=object))
    # Without --slo, a request waits for as long as there is no bubble.
    with InferenceServerClient(arguments.address, network_timeout=600) as client:
        result = client.infer("classifier", [tensor])
    for label, score in zip(result.as_numpy("label"), result.as_numpy("score"), strict=True):
        print(label, score)


if __name__ == "__main__":
    main()
