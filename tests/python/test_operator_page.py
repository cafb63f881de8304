"""Compares docs/operators.md, which is generated from the registry, with ONNX's schemas."""

import re
from pathlib import Path

import pytest
from onnx import defs

OLDEST, NEWEST = 7, 27
PAGE = (Path(__file__).parents[2] / "docs/operators.md").read_text(encoding="utf-8")
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## "))
ROW = re.compile(r"^\| (\w+) \| (\d+) to \d+ \| `?(.*?)`? \| (.*?) \|", re.M)
# PyTorch and ONNX Runtime add these to the standard's domain.
UNOFFICIAL = {"ConstantFill", "SimplifiedLayerNormalization"}
ROWS = [row for row in ROW.findall(SECTIONS["The standard's domain"]) if row[0] not in UNOFFICIAL]
SCHEMAS = [
    schema
    for schema in defs.get_all_schemas_with_history()
    if schema.domain == "" and schema.since_version <= NEWEST
]
Option = defs.OpSchema.FormalParameterOption


def versions(name):
    """Those that are in force in some opset from the oldest on."""
    own = sorted((s for s in SCHEMAS if s.name == name), key=lambda s: s.since_version)
    superseded = sum(s.since_version <= OLDEST for s in own) - 1
    return own[max(superseded, 0) :]


def is_required(schema, index):
    if index >= len(schema.inputs):
        return False
    formal = schema.inputs[index]
    return formal.option == Option.Single or (formal.option == Option.Variadic and formal.min_arity)


def test_each_standard_operator_is_listed_or_missing():
    missing = re.findall(r"^- (\w+)", SECTIONS["Missing from the standard's domain"], re.M)
    assert sorted(missing + [row[0] for row in ROWS]) == sorted({s.name for s in SCHEMAS})


@pytest.mark.parametrize(("name", "since", "inputs", "attributes"), ROWS, ids=[r[0] for r in ROWS])
def test_a_row_agrees_with_every_version(name, since, inputs, attributes):
    schemas = versions(name)
    assert int(since) <= max(schemas[0].since_version, OLDEST)
    assert sorted(attributes.split()) == sorted({key for s in schemas for key in s.attributes})

    count = max(len(s.inputs) for s in schemas)
    letters = "".join("X" if all(is_required(s, i) for s in schemas) else "x" for i in range(count))
    own = re.sub("[a-z]", "x", re.sub("[A-Z]", "X", inputs))
    if any(formal.option == Option.Variadic for s in schemas for formal in s.inputs):
        assert own.endswith("*")
        own, letters = own.rstrip("x*"), letters.rstrip("x")
    assert own == letters
