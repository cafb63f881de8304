"""A user's projects, and what it takes for each program to have learnt its task."""

import json
import shutil
from pathlib import Path

import onnx
from installed import ROOT, run
from support import model, random, save

LINE = "y = 2.00 x + 1.00\n"


def project(name, folder):
    """Copies one of those in user/ into the folder, with the sources that they share."""
    user = Path(__file__).with_name("user")
    shutil.copytree(user / name, folder, dirs_exist_ok=True)
    for source in ("fit_line.c", "train_parallel.c"):
        shutil.copy(ROOT / "examples" / source, folder)
    shutil.copy(user / "own_names.c", folder)
    return folder


def check_train_parallel(program, folder):
    printed = run("mpirun", "-n", "2", program, folder / f"{program.name}.checkpoint", "200")
    losses = [float(line.split()[-1]) for line in printed.splitlines()]
    assert len(losses) == 4  # Two ranks that did not find each other would both print.
    assert losses[-1] < losses[0] / 2


def check_command(command, folder, ranks=1):
    graph = "(float[N,3] x) => (float[N,2] y) { y = MatMul(x, w) }"
    onnx.save(model(graph, initializers={"w": random(3, 2)}), folder / "model.onnx")
    x = random(64, 3)
    save(folder / "data.npz", {"x": x, "y": x @ random(3, 2, seed=1)})
    train = ["train", "model.onnx", "--data=data.npz", "--target=y", "--loss=mse", "--steps=100"]
    train += ["--optimizer=sgd", "--lr=0.3", "--out=tuned.onnx"]
    if ranks == 1:
        run(command, *train, cwd=folder)
    else:
        run("mpirun", "-n", str(ranks), command, *train, "--parallel=data", cwd=folder)
    figures = run(command, "eval", "tuned.onnx", "--data=data.npz", "--json", cwd=folder)
    assert json.loads(figures)["rmse"] < 1e-3
