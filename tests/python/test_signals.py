"""Windows, Fourier transforms and mel filters."""

import numpy as np
import pytest
from nodes import check_nodes, expect_nodes, f32, i64, refuse_node
from support import random


def as_complex(x):
    return x.astype(float) @ [1, 1j][: x.shape[-1]]


def as_pairs(z, dtype=np.float64):
    return np.stack([z.real, z.imag], -1).astype(dtype)


def doubles(*shape):
    return random(*shape, dtype=np.float64)


def test_each_way_of_transforming():
    """By a matrix, by factors, by a convolution for a prime, and by factors of which one is."""
    inputs = {f"z{n}": doubles(2, n, 2) for n in (1, 7, 96, 67, 134)}
    expected = {f"DFT({k})": as_pairs(np.fft.fft(as_complex(z))) for k, z in inputs.items()}
    expected["DFT<inverse = 1>(z67)"] = as_pairs(np.fft.ifft(as_complex(inputs["z67"])))
    expect_nodes(expected, inputs, opset=20, rtol=0, atol=1e-12)


def test_a_long_transform_is_accurate():
    x = random(1, 100_000, 1)
    expected = {"DFT<onesided = 1>(x)": as_pairs(np.fft.rfft(as_complex(x)), np.float32)}
    expect_nodes(expected, {"x": x}, gradients=False, rtol=0, atol=2e-6 * x.size**0.5)


def test_lengths_axes_and_sides():
    x, z = doubles(3, 6, 4, 1), doubles(2, 5, 2)
    real, spectrum = as_complex(x), as_complex(z)
    expected = {
        "DFT(x)": as_pairs(np.fft.fft(real, axis=1)),
        "DFT<axis = 0>(x, seven)": as_pairs(np.fft.fft(real, 7, 0)),
        "DFT<axis = -3, onesided = 1>(x, three)": as_pairs(np.fft.rfft(real, 3, 1)),
        "DFT<inverse = 1, onesided = 1>(z)": np.fft.irfft(spectrum)[..., None],
        "DFT<inverse = 1, onesided = 1>(z, seven)": np.fft.irfft(spectrum, 7)[..., None],
        "DFT<inverse = 1, onesided = 1>(z, twelve)": np.fft.irfft(spectrum, 12)[..., None],
        "DFT(empty)": np.zeros((0, 5, 2)),
    }
    lengths = {"three": i64(3), "seven": i64(7), "twelve": i64(12)}
    expect_nodes(expected, {"x": x, "z": z, "empty": doubles(0, 5, 1)} | lengths, opset=17)


def test_short_time_transforms():
    x, z, window = doubles(2, 23, 1), doubles(1, 23, 2), doubles(6)

    def frames(signal):
        return np.lib.stride_tricks.sliding_window_view(as_complex(signal), 6, 1)[:, ::4]

    expected = {
        "STFT(x, step, window)": as_pairs(np.fft.rfft(frames(x) * window)),
        "STFT(flat, step, , length)": as_pairs(np.fft.rfft(frames(x))),
        "STFT<onesided = 0>(z, step, window, length)": as_pairs(np.fft.fft(frames(z) * window)),
    }
    inputs = {"x": x, "flat": x[..., 0], "z": z, "window": window}
    expect_nodes(expected, inputs | {"step": i64(4), "length": i64(6)})


def test_windows_and_mel_filters():
    nodes = [
        "HannWindow<output_datatype = 11>(bands)",
        "HammingWindow<periodic = 0>(bands)",
        "BlackmanWindow(length)",
        "MelWeightMatrix(bands, length, rate, low, high)",
        "MelWeightMatrix<output_datatype = 11>(bands, bands, rate, low, high)",
    ]
    sizes = {"bands": i64(80), "length": i64(400), "rate": i64(16000)}
    check_nodes(nodes, sizes | {"low": f32(125), "high": f32(7600)}, gradients=False)


@pytest.mark.parametrize(
    ("node", "phrase"),
    [
        ("DFT(window)", "a last axis of 1 or 2"),
        ("DFT<axis = -1>(x)", "cannot be transformed"),
        ("DFT(x, zero)", "must be at least 1"),
        ("DFT(x, vast)", "the most is 67108864"),
        ("STFT(x, zero)", "frame_step is 0"),
        ("STFT(x, nine, , nine)", "longer than the signal"),
        ("STFT(x, nine, window, two)", "the window's is 4"),
        ("HannWindow(vast)", "the most is"),
        ("MelWeightMatrix(two, nine, nine, window, window)", "f32[4]"),
    ],
)
def test_a_damaged_node_is_explained(node, phrase):
    sizes = {"zero": i64(0), "two": i64(2), "nine": i64(9), "vast": i64(2**63 - 1)}
    refuse_node(node, {"x": random(1, 8, 1), "window": random(4)} | sizes, phrase)
