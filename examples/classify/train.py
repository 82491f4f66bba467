"""Simulates photons, electrons and alpha particles in a Timepix3, and trains a small network to tell them apart.

Into the current folder it writes classifier.onnx, and a run of further particles: simulated.tpx3, with each one's true
kind in truth.csv. The simulation is a toy, so train on your own camera's clusters for real work. It needs NumPy and
onnx, which `_prefix/bin/python` has.
"""

import itertools
import math
import random
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info
from onnx.numpy_helper import from_array

Array = NDArray[np.float64]
Cluster = dict[tuple[int, int], int]  # each pixel's ToT, around (0, 0)

PHOTON, ELECTRON, ALPHA = KINDS = range(3)
LAYERS = [4, 32, 32, len(KINDS)]
TRAINED, TESTED = 6000, 300


def photon() -> Cluster:
    """A point of charge, which may spill into the neighbours at one corner."""
    charge, right, above = random.uniform(15, 90), random.uniform(-0.5, 0.5), random.uniform(-0.5, 0.5)
    shares = [[1 - max(spill, 0), max(spill, 0)] for spill in (right, above)]
    tots = {(x, y): round(charge * shares[0][x] * shares[1][y]) for x in (0, 1) for y in (0, 1)}
    return {pixel: tot for pixel, tot in tots.items() if tot > 3}


def electron() -> Cluster:
    """A thin track that curls. The shortest look like photons."""
    cluster: Cluster = {}
    x = y = 0.0
    angle = random.uniform(0, 2 * math.pi)
    for _ in range(random.randint(3, 30)):
        pixel = round(x), round(y)
        cluster[pixel] = cluster.get(pixel, 0) + 4 + round(random.expovariate(1 / 8))
        angle += random.gauss(0, 0.4)
        x, y = x + math.cos(angle) / 2, y + math.sin(angle) / 2
    return cluster


def alpha() -> Cluster:
    """A round blob, highest in its middle."""
    peak, width = random.uniform(40, 600), random.uniform(0.5, 1.2)
    centre = random.uniform(-0.5, 0.5), random.uniform(-0.5, 0.5)
    pixels = itertools.product(range(-5, 6), range(-5, 6))
    tots = {pixel: round(peak * math.exp(-((math.dist(pixel, centre) / width) ** 2) / 2)) for pixel in pixels}
    return {pixel: tot for pixel, tot in tots.items() if tot > 3}


def simulate(count: int) -> tuple[list[int], list[Cluster]]:
    kinds = random.choices(KINDS, k=count)
    return kinds, [(photon, electron, alpha)[kind]() for kind in kinds]


def features(cluster: Cluster) -> list[int]:
    """The columns `tot`, `size`, `width` and `height` of Vesper's table `candidates`."""
    return [sum(cluster.values()), len(cluster), *(max(axis) - min(axis) + 1 for axis in zip(*cluster))]


def train(inputs: Array, kinds: list[int]) -> list[tuple[Array, Array]]:
    """Each layer's weights and biases, by gradient descent on the cross-entropy."""
    generator = np.random.default_rng(1)
    layers = [(generator.normal(0, (2 / a) ** 0.5, (a, b)), np.zeros(b)) for a, b in itertools.pairwise(LAYERS)]
    wanted = np.eye(len(KINDS))[kinds]
    for _ in range(2000):
        chosen = generator.integers(len(inputs), size=64)
        values = [inputs[chosen]]
        for weights, biases in layers[:-1]:
            values.append(np.maximum(values[-1] @ weights + biases, 0))
        odds = np.exp(values[-1] @ layers[-1][0] + layers[-1][1])
        slope = (odds / odds.sum(axis=1, keepdims=True) - wanted[chosen]) / len(chosen)
        for (weights, biases), value in zip(reversed(layers), reversed(values)):
            earlier = slope @ weights.T * (value > 0)
            weights -= 0.1 * value.T @ slope
            biases -= 0.1 * slope.sum(axis=0)
            slope = earlier
    return layers


def export(layers: list[tuple[Array, Array]], path: str) -> None:
    """The model takes the columns as they are. Its first axis, `rows`, has no fixed size."""
    nodes, constants, last = [make_node("Log", ["features"], ["layer0"])], [], "layer0"
    for number, layer in enumerate(layers, 1):
        names = [f"weights{number}", f"biases{number}"]
        constants += [from_array(values.astype(np.float32), name) for values, name in zip(layer, names)]
        nodes.append(make_node("Gemm", [last, *names], [last := f"sum{number}"]))
        if number < len(layers):
            nodes.append(make_node("Relu", [last], [last := f"layer{number}"]))
    nodes.append(make_node("Softmax", [last], ["probability"]))
    nodes.append(make_node("ArgMax", [last], ["kind"], axis=1, keepdims=0))
    inputs = [make_tensor_value_info("features", onnx.TensorProto.FLOAT, ["rows", LAYERS[0]])]
    outputs = [
        make_tensor_value_info("probability", onnx.TensorProto.FLOAT, ["rows", len(KINDS)]),
        make_tensor_value_info("kind", onnx.TensorProto.INT64, ["rows"]),
    ]
    graph = make_graph(nodes, "classifier", inputs, outputs, constants)
    onnx.save(make_model(graph, opset_imports=[make_opsetid("", 17)], ir_version=8), path)


def write_run(clusters: list[Cluster], path: str) -> None:
    """One chunk of the camera's words for each particle, 10 µs after the last."""
    words = []
    for number, cluster in enumerate(clusters, 1):
        time, left, bottom = 400 * number, random.randrange(20, 236), random.randrange(20, 236)
        words.append(int.from_bytes(b"TPX3", "little") | 8 * len(cluster) << 48)
        for (right, above), tot in cluster.items():
            x, y = left + right, bottom + above
            address = x // 2 << 9 | y // 4 << 3 | x % 2 << 2 | y % 4
            words.append(0xB << 60 | address << 44 | (time & 0x3FFF) << 30 | tot << 20 | time >> 14)
    np.array(words, "<u8").tofile(path)


def main() -> None:
    random.seed(1)
    kinds, clusters = simulate(TRAINED)
    logarithms = np.log([features(cluster) for cluster in clusters])
    mean, spread = logarithms.mean(axis=0), logarithms.std(axis=0)
    (weights, biases), *later = train((logarithms - mean) / spread, kinds)
    # The first layer takes over the scaling.
    export([(weights / spread[:, None], biases - mean / spread @ weights), *later], "classifier.onnx")

    kinds, clusters = simulate(TESTED)
    write_run(clusters, "simulated.tpx3")
    Path("truth.csv").write_text("kind\n" + "".join(f"{kind}\n" for kind in kinds))


if __name__ == "__main__":
    main()
