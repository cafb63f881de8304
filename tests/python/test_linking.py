"""Names, the order of nodes, local functions, and what is refused before anything runs."""

import numpy as np
import onnx
import pytest
from support import check, cotan, model, random, refused, run

OWN = {"own": 1}
HEAD = '<domain: "own", opset_import: ["": 18, "own": 1]>'
X = {"x": random(3)}


def graph(nodes, *functions):
    return f"(float[3] x) => (float[3] y) {{ {nodes} }}" + "".join(f"{HEAD} {f}" for f in functions)


def test_functions_pass_attributes_and_optional_inputs_on():
    text = graph(
        """low = Constant<value = float {-0.05}>()  a, unused = own.outer<slope = 0.3>(x, low)
           b, c = own.outer(a)  y = Mul(b, c)""",
        """outer<slope>(x, low) => (y, z) {
             t = own.inner<a: float = @slope>(x)  y = Clip(t, low)  z = Sin(t) }""",
        "inner<a: float = 0.7>(x) => (y) { y = LeakyRelu<alpha: float = @a>(x) }",
    )

    def by_hand(_, inputs):
        x = inputs["x"]
        a = np.maximum(np.where(x > 0, x, 0.3 * x), -0.05)
        t = np.where(a > 0, a, 0.7 * a)
        return [(t * np.sin(t)).astype(np.float32)]

    check(text, {"x": [-1, -0.1, 2]}, judge=by_hand, opsets=OWN)


def test_a_function_holds_a_loop_and_is_called_in_a_branch():
    text = graph(
        """c = Constant<value = bool {1}>()
           y = If(c) <then_branch = t () => (float[3] a) { b = own.cube(x)  a = own.cube(b) },
                      else_branch = e () => (float[3] n) { n = Neg(x) }>""",
        """cube(x) => (y) { n = Constant<value = int64 {2}>()
             y = Loop(n, "", x) <body = b (int64 i, bool c, float[3] p) => (bool c2, float[3] p2) {
               c2 = Identity(c)  p2 = Mul(p, x) }> }""",
    )
    np.testing.assert_allclose(check(text, X, opsets=OWN)["y"], X["x"] ** 9, 1e-5)


def test_a_function_has_its_own_opset():
    text = "(float[1,2,2] x) => (float[1,2,2] y) { y = own.old(x) }"
    text += '<domain: "own", opset_import: ["": 11]> old(x) => (y) { y = Softmax<axis = 1>(x) }'
    y = run(text, {"x": np.zeros((1, 2, 2), np.float32)}, opsets=OWN)["y"]
    np.testing.assert_array_equal(y, np.full((1, 2, 2), 0.25))


def test_nodes_out_of_order():
    y = run(graph("y = Add(a, b)  b = Exp(a)  a = Neg(x)"), X)["y"]
    np.testing.assert_allclose(y, np.exp(-X["x"]) - X["x"], 1e-6)


def test_outputs_that_no_node_makes():
    outputs = run(
        "(float[3] x) => (float[3] x, float[2] w, float[3] x) {}", X, initializers={"w": random(2)}
    )
    assert sorted(outputs) == ["w", "x"]
    np.testing.assert_array_equal(outputs["w"], random(2))
    np.testing.assert_array_equal(outputs["x"], X["x"])


def test_only_the_nodes_that_are_needed_must_be_supported():
    text = graph("a = Neg(x)  b = own.Strange(a)  y = own.Stranger(b)")
    np.testing.assert_array_equal(run(text, X, "--output", "a", opsets=OWN)["a"], -X["x"])
    refused(text, X, 'own.Strange "b" is not implemented', "own.Stranger", opsets=OWN)


DOUBLING = [f"f{i}(x) => (y) {{ t = own.f{i + 1}(x)  y = own.f{i + 1}(t) }}" for i in range(30)]


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (graph("y = Neg(z)"), 'nothing defines the value "z"'),
        (graph("z = Neg(x)"), 'nothing defines the value "y"'),
        (graph("y = Neg(x)  y = Exp(x)"), '"y" is defined twice'),
        (graph("a = Neg(y)  y = Add(a, x)"), "depends on itself"),
        (graph("y = Add(x)"), "lacks its input 1"),
        (graph("y = Neg(x, x)"), "has 2 inputs, and takes at most 1"),
        (graph("y, z = Neg(x)"), "it has no output 1"),
        (graph("y = Neg<speed = 2>(x)"), 'unknown attribute "speed"'),
        (graph("y = LeakyRelu<alpha = 2>(x)"), "alpha is not a float"),
        (graph("y = own.f(x)", "f(x) => (y) { y = own.f(x) }"), "call themselves"),
        (graph("y = own.f(x)", "f(x) => (y) { z = Neg(x) }"), 'does not define its output "y"'),
        (graph("y = own.f(x, x)", "f(x) => (y) { y = Neg(x) }"), "more inputs or outputs"),
        (graph("y = own.f0(x)", *DOUBLING, "f30(x) => (y) { y = Neg(x) }"), "functions inlined"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_malformed_graphs(text, phrase):
    refused(text, X, "model.onnx: ", phrase, opsets=OWN)


@pytest.mark.parametrize("opset", [6, 28])
def test_an_opset_out_of_range(opset):
    refused(graph("y = Add(x, x)"), X, f"is of opset {opset}", "7 to 27", opset=opset)


def test_inspect_lists_the_values_but_those_inside_functions(tmp_path):
    text = graph("a = Neg(x)  y = own.f(a)", "f(x) => (y) { inner = Exp(x)  y = Neg(inner) }")
    onnx.save(model(text, opsets=OWN), tmp_path / "m.onnx")
    assert cotan("inspect", tmp_path / "m.onnx", "--values").stdout == "a\nx\ny\n"
