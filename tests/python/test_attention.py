"""The standard's attention operators and ONNX Runtime's, and rotary embeddings."""

import numpy as np
import pytest
from nodes import arrays, check_nodes, randoms, refuse_node, run_nodes
from support import assert_same, reference

# Two samples, with 3 queries in 4 heads, and 2 key heads.
HEADS = randoms(
    q=(2, 4, 3, 2),
    k=(2, 2, 3, 2),
    v=(2, 2, 3, 5),
    old_k=(2, 2, 2, 2),
    old_v=(2, 2, 2, 5),
    no_k=(2, 2, 0, 2),
    no_v=(2, 2, 0, 5),
    added=(3, 5),
) | arrays(bool, seen=[[1, 0, 1], [0, 0, 0], [0, 1, 1]])


def test_attention():
    """The second query sees no key."""
    nodes = """
        a = Attention<is_causal = 1>(q, k, v, seen)
        b = Attention<softcap = 0.5>(q, k, v, seen)
        c, ck, cv = Attention<is_causal = 1, scale = 2.0>(q, k, v, added, old_k, old_v)
        d, dk, dv = Attention<is_causal = 1>(q, k, v, "", no_k, no_v)
        e, "", "", raw = Attention<softcap = 0.5>(q, k, v)
        f, "", "", capped = Attention<softcap = 0.5, qk_matmul_output_mode = 1>(q, k, v)
        g, "", "", weights = Attention<qk_matmul_output_mode = 3>(q, k, v, seen)"""
    check_nodes(nodes, HEADS, 23)


def test_attention_in_halves():
    """The product of q and k is too large for an f16."""
    nodes = (
        "a = Attention<scale = 1e-5>(q, k, v) b = Attention<scale = 1e-5, softcap = 2.0>(q, k, v)"
    )
    halves = {name: (HEADS[name] * 300).astype(np.float16) for name in "qk"}
    halves["v"] = HEADS["v"].astype(np.float16)
    wide = run_nodes(nodes, {name: x.astype(np.float32) for name, x in halves.items()}, opset=23)
    assert_same(
        run_nodes(nodes, halves, opset=23), {name: y.astype(np.float16) for name, y in wide.items()}
    )


def test_attention_to_a_padded_cache():
    nodes = """
        a = Attention(q, k, v, "", "", "", counts)
        b = Attention<is_causal = 1>(q, k, v, added, "", "", counts)"""
    inputs = randoms(q=(3, 2, 2, 4), k=(3, 2, 5, 4), v=(3, 2, 5, 4), added=(2, 5))
    check_nodes(nodes, inputs | arrays(np.int64, counts=[4, 1, 0]), 24)


def test_short_masks_hide_the_rest():
    nodes = "a = Attention(q, k, v, added) b = Attention(q, k, v, seen)"
    inputs = HEADS | randoms(added=(3, 2)) | arrays(bool, seen=[[1, 0], [1, 1], [0, 1]])
    check_nodes(nodes, inputs, 24, judge=reference)


MASKS = arrays(
    np.int32,
    ends=[2, 0],
    ranges=[3, 2, 1, 0],
    flags=[[0, 1, 1], [0, 0, 0]],
    column=[[0], [1]],
    square=[[[1, 0, 0], [0, 0, 0], [1, 0, 1]]] * 2,
    longer=[[0, 1, 1, 1, 0], [1, 1, 1, 1, 1]],
)
PROJECTED = MASKS | randoms(
    x=(2, 3, 5), w=(5, 12), b=(12,), past=(2, 2, 2, 2, 2), none=(2, 2, 2, 0, 2), added=(1, 2, 3, 3)
)


def microsoft(op, *variants):
    """A node with two heads for each triple of outputs, further attributes and inputs."""
    return "\n".join(
        f"{outputs} = com.microsoft.{op}<num_heads = 2{attributes}>({inputs})"
        for outputs, attributes, inputs in variants
    )


def test_fused_attention():
    """A query that sees only padding attends to it. The small filter value shows how."""
    small = ", mask_filter_value = -3.0"
    nodes = microsoft(
        "Attention",
        *[(f"y_{mask}", small, f"x, w, b, {mask}") for mask in MASKS if mask != "longer"],
        ("causal", ", unidirectional = 1, scale = 0.25", "x, w, b"),
        ("both", ", unidirectional = 1" + small, 'x, w, b, flags, "", added'),
        ("sized", ", qkv_hidden_sizes = [2, 2, 8]", 'x, w, b, "", "", added'),
        ("later, present", ", unidirectional = 1", "x, w, b, longer, past"),
        ("first, cache", ", unidirectional = 1", 'x, w, b, "", none'),
    )
    check_nodes(nodes, PROJECTED)


def test_fused_attention_where_the_mask_swallows_the_scores():
    lowest = ", mask_filter_value = -3.4028234e38"
    nodes = microsoft(
        "Attention",
        ("plain", lowest, "x, w, b, flags"),
        ("causal", lowest + ", unidirectional = 1", "x, w, b, flags"),
    )
    check_nodes(nodes, PROJECTED, gradients=False)


def test_multi_head_attention():
    small = ", mask_filter_value = -3.0"
    nodes = microsoft(
        "MultiHeadAttention",
        *[(f"y_{mask}", small, f"q, k, v, b, {mask}") for mask in ["ends", "flags", "square"]],
        ("cross", ", scale = 0.25", 'q, split, split, b12, "", added'),
        ("causal", ", unidirectional = 1", "q, k, v"),
        ("y, keys, values", ", unidirectional = 1", 'q, k, k, b12, longer, "", past, past'),
    )
    inputs = randoms(q=(2, 3, 4), k=(2, 3, 4), v=(2, 3, 6), b=(14,), b12=(12,))
    cached = randoms(split=(2, 2, 3, 2), past=(2, 2, 2, 2), added=(2, 1, 3, 3))
    check_nodes(nodes, inputs | cached | MASKS)


def test_forms_that_onnx_runtime_has_for_gpus_only():
    """Each gives the same as a form that the other tests check."""
    inputs = PROJECTED | randoms(qkv=(2, 3, 2, 3, 2))
    inputs |= {name: inputs["qkv"][:, :, :, i].reshape(2, 3, 4) for i, name in enumerate("qkv")}
    inputs["kv"] = inputs["qkv"][:, :, :, 1:]
    inputs["corner"] = np.pad(inputs["square"], [(0, 0), (0, 2), (0, 2)])[:, None]
    inputs |= arrays(np.int32, offsets=[2, 0, 0, 3, 6, 0, 3, 6])
    pairs = [
        ("MultiHeadAttention", 'qkv, "", "", b', "q, k, v, b"),
        ("MultiHeadAttention", "q, kv", "q, k, v"),
        ("Attention", "x, w, b, corner", "x, w, b, square"),
        ("Attention", "x, w, b, offsets", "x, w, b, ends"),
    ]
    rare, usual = (
        "\n".join(microsoft(pair[0], (f"out{i}", "", pair[side])) for i, pair in enumerate(pairs))
        for side in (1, 2)
    )
    assert_same(run_nodes(rare, inputs), run_nodes(usual, inputs))


@pytest.mark.parametrize(
    ("tokens", "cached", "last_keys"), [(3, 0, [2, 2]), (3, 5, [2, 1]), (1, 4, [4, 2]), (2, 6, [4])]
)
def test_group_query_attention(tokens, cached, last_keys):
    batch, total = len(last_keys), max(last_keys) + 1
    rest = "old_k, old_v, last_keys, total"
    variants = [
        ("", f"q, k, k, {rest}"),
        (", do_rotary = 1, local_window_size = 3", f'packed, "", "", {rest}, cos, sin'),
        (", do_rotary = 1, causal = 0", f"q, k, k, {rest}, cos, sin, positions"),
        (", softcap = 0.5, smooth_softmax = 1, scale = 0.5", f"q, k, k, {rest}"),
        ("", f'q, k, k, {rest}, "", "", "", added, sinks'),
    ]
    nodes = microsoft(
        "GroupQueryAttention",
        *[
            (f"y{i}, keys{i}, values{i}", ", kv_num_heads = 1" + attributes, inputs)
            for i, (attributes, inputs) in enumerate(variants)
        ],
    )
    inputs = randoms(
        q=(batch, tokens, 32),
        k=(batch, tokens, 16),
        packed=(batch, tokens, 64),
        old_k=(batch, 1, cached, 16),
        old_v=(batch, 1, cached, 16),
        cos=(8, 8),
        sin=(8, 8),
        added=(batch, 1, tokens, total),
        sinks=(2,),
    )
    inputs |= arrays(np.int64, positions=[[3, 1, 4][:tokens]] * batch)
    check_nodes(nodes, inputs | arrays(np.int32, last_keys=last_keys, total=total))


ROTARY = randoms(x=(2, 3, 8), heads=(2, 2, 3, 4), cos=(6, 2), sin=(6, 2), one=(6, 1)) | arrays(
    np.int64, positions=[[5, 0, 1], [2, 2, 3]], start=[2]
)


def test_rotary_embeddings():
    op = "com.microsoft.RotaryEmbedding"
    nodes = f"""
        a = {op}(x, positions, cos, sin)
        b = {op}<interleaved = 1>(heads, start, cos, sin)
        c = {op}<num_heads = 2, rotary_embedding_dim = 2>(x, start, one, one)
        d = RotaryEmbedding<num_heads = 1, rotary_embedding_dim = 4, interleaved = 1>(
            x, cos, sin, positions)"""
    check_nodes(nodes, ROTARY, 23)


def test_states_carry_over_from_call_to_call():
    nodes = """
        y, state = LinearAttention<q_num_heads = 4, kv_num_heads = 2>(q, k, v, past, decay, beta)
        z, kept = CausalConvWithState<activation = "silu">(x, w, "", before)"""
    tokens = randoms(q=(2, 3, 8), k=(2, 3, 4), v=(2, 3, 6), decay=(2, 3, 4), beta=(2, 3, 1))
    inputs = tokens | randoms(past=(2, 2, 2, 3), x=(2, 3, 1), w=(3, 1, 4), before=(2, 3, 3))
    check_nodes(nodes, inputs, 27, judge=reference)
    nothing = inputs | {name: x[:, :0] for name, x in tokens.items()} | randoms(x=(2, 3, 0))
    got = run_nodes(nodes, nothing, opset=27)
    np.testing.assert_array_equal(got["state"], inputs["past"])
    np.testing.assert_array_equal(got["kept"], inputs["before"])


@pytest.mark.parametrize(
    ("node", "phrase"),
    [
        ("Attention<q_num_heads = 0, kv_num_heads = 1>(x, x, x)", "no number of heads"),
        ("Attention<q_num_heads = 3, kv_num_heads = 1>(x, x, x)", "which is not 3 heads"),
        ("Attention(k, q, q)", "2 heads cannot share 4 key heads"),
        ('Attention(q, k, v, "", old_k)', "both past_key and past_value"),
        ('Attention(q, k, v, "", old_v, old_v)', "past_key must have the shape [2,2,2,2]"),
        ("RotaryEmbedding(heads, one, one, positions)", "cos_cache is for 1 pairs"),
        ("com.microsoft.Attention<num_heads = 2, do_rotary = 1>(x, x)", "do_rotary"),
        ('com.microsoft.MultiHeadAttention<num_heads = 2>(x, x, x, "", start)', "does not fit 2"),
        (
            "com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(two, x, x)",
            "more new keys than queries",
        ),
        ("LinearAttention<q_num_heads = 1, kv_num_heads = 1>(x, x, x)", "need decay"),
    ],
)
def test_refusals(node, phrase):
    refuse_node(node, HEADS | ROTARY | randoms(two=(2, 2, 8)), phrase, 27)
