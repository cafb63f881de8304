"""Short spellings for graphs that try many nodes at once."""

import numpy as np


def graph(inputs, *lines):
    """Each line is a node, and its results are outputs unless their names start with `_`."""
    names = [name.strip() for line in lines for name in line.split("=")[0].split(",")]
    outputs = ", ".join(name for name in names if not name.startswith("_"))
    return f"({inputs}) => ({outputs}) {{ {' '.join(lines)} }}"


def ints(**lists):
    return {name: np.array(values, np.int64) for name, values in lists.items()}
