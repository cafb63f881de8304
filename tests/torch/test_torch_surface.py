"""cotan.torch's names and signatures against their record."""

import runpy
from pathlib import Path

import cotan.torch

ROOT = Path(__file__).parents[2]


def test_the_surface_is_the_recorded_one():
    surface = runpy.run_path(str(ROOT / "tests/package/test_surface.py"))["surface"]
    recorded = (ROOT / "tools/records/torch.txt").read_text().splitlines()
    assert list(surface("cotan.torch", cotan.torch)) == recorded
