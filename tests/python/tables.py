"""Drives the command on a model and a table."""

import csv
import json

import onnx
from support import cotan, model


def passing(shape="N,2", element="double"):
    """A model whose prediction is its input."""
    return f"({element}[{shape}] x) => (double[{shape}] y) {{ y = Cast<to=11>(x) }}"


class Tables:
    def __init__(self, folder):
        self.folder, self.data = folder, folder / "data"
        self.model, self.tuned = folder / "model.onnx", folder / "tuned.onnx"
        self.notes = ""

    def use(self, graph, **building):
        onnx.save(model(graph, **building), self.model)
        return self

    def call(self, command, data, *flags, status=0, **how):
        self.data.write_bytes(data.encode() if isinstance(data, str) else data)
        out = {"train": ["--out", self.tuned], "predict": ["--out", self.folder / "out.csv"]}
        arguments = [self.model, "--data", self.data, *out.get(command, []), *flags]
        done = cotan(command, *arguments, status=status, **how)
        self.notes = done.stderr
        return done.stdout

    def rows(self, data, *flags):
        self.call("predict", data, *flags)
        with (self.folder / "out.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.reader(file))[1:]

    def numbers(self, data, *flags):
        return [[float(cell) for cell in row if cell] for row in self.rows(data, *flags)]

    def loss(self, data, *flags):
        return json.loads(self.call("eval", data, "--json", *flags))["loss"]

    def train(self, data, *flags):
        """Leaves the weights nearly as they are, and goes on with the tuned model."""
        self.call("train", data, "--steps=1", "--optimizer=sgd", "--lr=1e-30", *flags)
        self.tuned.replace(self.model)
        metadata = {entry.key: entry.value for entry in onnx.load(self.model).metadata_props}
        return json.loads(metadata["cotan"])

    def refusal(self, data, *flags, command="predict"):
        self.call(command, data, *flags, status=1)
        return self.notes
