"""Many independent nodes as one model, since each model costs several processes."""

import numpy as np
import onnx
import support


def model_of(nodes, inputs, opset):
    """A node is "Add(a, b)", or else names its outputs: "v, i = TopK(x, k)".

    Each output is the model's. Where the test gives it no name, it is named for its node. Nodes
    that all name their outputs may be one text, and not a list.
    """
    nodes = [nodes] if isinstance(nodes, str) else nodes
    body = "\n".join(
        node if "=" in node.split("<")[0] else f"y{i} = {node}" for i, node in enumerate(nodes)
    )
    proto = support.model(f"() => () {{ {body} }}", opset, opsets={"com.microsoft": 1})
    graph = proto.graph
    for name, x in inputs.items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, x.shape))
    for i, node in enumerate(graph.node):
        if node.output == [f"y{i}"]:
            node.output[0] = "_".join([node.op_type, *node.input, str(i)])
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in node.output if name)
    return proto


def check_nodes(nodes, inputs, opset=18, **how):
    return support.check(model_of(nodes, inputs, opset), inputs, **how)


def run_nodes(nodes, inputs, *flags, opset=18):
    return support.run(model_of(nodes, inputs, opset), inputs, *flags)


def expect_nodes(expected, inputs, opset=18, **how):
    """`expected` has the output of each node."""
    outputs = [np.asarray(y) for y in expected.values()]
    return check_nodes(list(expected), inputs, opset, judge=lambda *_: outputs, **how)


def refuse_node(node, inputs, phrase, opset=18):
    support.refused(model_of([node], inputs, opset), inputs, phrase)


def randoms(dtype=np.float32, **shapes):
    """A different array of normal numbers for each name."""
    return {
        name: support.random(*shape, seed=seed, dtype=dtype)
        for seed, (name, shape) in enumerate(shapes.items())
    }


def arrays(dtype, **lists):
    return {name: np.array(values, dtype) for name, values in lists.items()}


def integers(dtype, *shape, seed=0):
    """From the type's whole range."""
    limits = np.iinfo(dtype)
    generator = np.random.default_rng([seed, *shape])
    return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def f32(values):
    return np.array(values, np.float32)


def i64(values):
    return np.array(values, np.int64)
