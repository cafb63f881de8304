"""The examples in the manual, which hold their own assertions."""

import re
from pathlib import Path

import twins  # noqa: F401 (It registers the back end's name.)


def test_the_examples_run():
    page = (Path(__file__).parents[2] / "docs/torch.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(examples) == 2
    exec("\n".join(examples), {})
