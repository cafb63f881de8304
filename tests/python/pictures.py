"""Makes images, and shows what the command reads from them."""

import csv

import numpy as np
import onnx
from PIL import Image
from support import cotan, model

ORIENTATION = 0x112


def noise(height, width, channels=3, seed=0):
    pixels = np.random.default_rng([seed, height, width]).integers(
        0, 256, (height, width, channels), np.uint8
    )
    return Image.fromarray(pixels.squeeze(2) if channels == 1 else pixels)


def write(path, image, orientation=None, **how):
    path.parent.mkdir(parents=True, exist_ok=True)
    if orientation:
        how["exif"] = Image.Exif()
        how["exif"][ORIENTATION] = orientation
    image.save(path, **how)
    return path


def passing(path, type):
    """Saves a model that gives back its input as floats."""
    path.parent.mkdir(parents=True, exist_ok=True)
    graph = f"({type} x) => (float[n,k] y) {{ f = Cast<to = 1>(x) y = Flatten(f) }}"
    onnx.save(model(graph), path)
    return path


def predictions(model_path, data, *flags):
    """The other cells of each row by its file, and the notes."""
    out = model_path.with_suffix(".csv")
    notes = cotan("predict", model_path, "--data", data, "--out", out, *flags).stderr
    _, *lines = csv.reader(out.read_text(encoding="utf-8").splitlines())
    return {line[0]: line[1:] for line in lines}, notes


def inputs(model_path, data, *flags):
    """The flattened input for each file, through a model from `passing`, and the notes."""
    rows, notes = predictions(model_path, data, *flags)
    return {name: np.array(cells, float) for name, cells in rows.items()}, notes


def cropped(image, resize, size, filter=Image.BILINEAR):
    """`resize` is the shorter side, or like `size` a height and a width."""
    if isinstance(resize, int):
        resize = [side * resize // min(image.size) for side in image.size[::-1]]
    top, left = ((outer - inner) // 2 for outer, inner in zip(resize, size, strict=True))
    return np.array(image.resize(resize[::-1], filter))[top : top + size[0], left : left + size[1]]
