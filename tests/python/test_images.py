"""Decoding, resizing and normalising, against Pillow."""

import json
import struct
import zlib

import numpy as np
import pytest
from pictures import cropped, inputs, noise, passing, write
from PIL import Image, ImageOps
from support import cotan

IMAGENET = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]


def upright(path):
    image = ImageOps.exif_transpose(Image.open(path)).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def assert_levels(got, expected, levels=0):
    np.testing.assert_allclose(np.ravel(got), np.ravel(expected), rtol=0, atol=levels + 1e-3)


def write_interlaced(path, pixels, colour, before=(), after=()):
    """Pillow writes neither interlacing, nor colour in 16 bits, nor eXIf after the pixels."""
    rows = [row for y, x, dy, dx in ADAM7 for row in pixels[y::dy, x::dx]]
    header = struct.pack(">IIBBBBB", *pixels.shape[1::-1], 8 * pixels.itemsize, colour, 0, 0, 1)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = [b"IHDR" + header, *before, b"IDAT" + data, *after, b"IEND"]
    framed = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def test_every_kind_of_file_decodes_as_in_pillow(tmp_path):
    data, rgba = tmp_path / "data", noise(13, 21, 4)
    rgb = rgba.convert("RGB")
    for mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
        write(data / f"{mode}.png", rgba.convert(mode))
    write(data / "few colours.png", rgb.quantize(4), bits=2, transparency=1)
    write(data / "colour key.png", rgb, transparency=rgb.getpixel((3, 2)))
    for mode in ("L", "RGB", "CMYK"):
        image = Image.frombytes("CMYK", rgba.size, rgba.tobytes()).convert(mode)
        write(data / f"{mode}.jpg", image, subsampling=0)
        write(data / f"progressive {mode}.jpg", image, progressive=True)
    write(data / "jpeg.png", rgb, format="JPEG")
    write(data / "no extension", rgb, format="PNG")
    for orientation in range(1, 10):
        for suffix in ("jpg", "png"):
            stored = noise(21, 13) if 5 <= orientation <= 8 else rgb
            write(data / f"turned {orientation}.{suffix}", stored, orientation)
    wide = np.random.default_rng(0).integers(0, 1 << 16, (13, 21, 3)).astype(">u2")
    write_interlaced(data / "wide.png", wide, 2, before=[b"gAMA" + struct.pack(">I", 100000)])
    exif = b"eXIfII*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, 3, 0)
    write_interlaced(data / "late exif.png", np.array(rgb), 2, after=[exif])
    expected = {path.name: upright(path) for path in data.iterdir()}
    # Pillow clips these at 255.
    write_interlaced(data / "wide grey.png", wide[..., 0], 0)
    expected["wide grey.png"] = np.repeat(wide[..., 0] >> 8, 3)

    got, notes = inputs(passing(tmp_path / "m.onnx", "uint8[n,13,21,3]"), data)
    assert "skipped" not in notes
    assert list(got) == sorted(expected)
    for name, pixels in expected.items():
        np.testing.assert_array_equal(got[name], np.ravel(pixels), err_msg=name)


def test_twins_give_the_same_input(tmp_path):
    data, rgb, grey = tmp_path / "data", noise(30, 41), noise(30, 41, 1)
    for name, image in {
        "a": rgb,
        "b": rgb.convert("RGBA"),
        "c": grey,
        "d": grey.convert("RGB"),
    }.items():
        write(data / f"{name}.png", image)
    for channels in (1, 3):
        got, _ = inputs(passing(tmp_path / "m.onnx", f"float[n,{channels},8,8]"), data)
        np.testing.assert_array_equal(got["a.png"], got["b.png"])
        np.testing.assert_array_equal(got["c.png"], got["d.png"])


@pytest.mark.parametrize("filter", [Image.BILINEAR, Image.BICUBIC])
def test_resizing_agrees_with_pillow(tmp_path, filter):
    sizes = [(1, 1), (2, 90), (7, 5), (20, 20), (20, 33), (21, 20), (47, 131), (333, 250)]
    for size in sizes:
        write(tmp_path / f"data/{size}.png", noise(*size))
    config = {"size": {"shortest_edge": 20}, "crop_size": 16, "resample": filter}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    got, _ = inputs(passing(tmp_path / "m.onnx", "uint8[n,h,w,3]"), tmp_path / "data")
    for size in sizes:
        assert_levels(got[f"{size}.png"], cropped(noise(*size), 20, (16, 16), filter), 1)


@pytest.mark.parametrize("orientation", [1, 7])
def test_a_large_jpeg_is_shrunk_in_decoding_with_little_harm(tmp_path, orientation):
    photo = noise(120, 150).resize((1803, 1441), Image.BICUBIC)
    path = write(tmp_path / "large.jpg", photo, orientation, quality=90)
    got, _ = inputs(passing(tmp_path / "m.onnx", "uint8[n,100,100,3]"), path)
    error = got["large.jpg"].reshape(100, 100, 3) - cropped(upright(path), 100, (100, 100))
    assert np.abs(error[1:-1, 1:-1]).max() <= 2
    # The sides are odd, so the shrunk image ends with half a pixel, which counts as a whole one.
    assert np.abs(error).max() <= 3


def assert_normalised(got, pixels, mean, deviation):
    """`got` has its channels first."""
    planes = got.reshape(3, *pixels.shape[:2]).transpose(1, 2, 0)
    assert_levels((planes * deviation + mean) * 255, pixels, 1)


HALVES = {"image_mean": [0.5] * 3, "image_std": 0.5}
TIMM = {"input_size": [3, 12, 12], "crop_pct": 0.75, "mean": [0.1, 0.2, 0.3], "std": [1, 2, 3]}
CONFIGS = {
    "old ViT": ({"size": 12, **HALVES}, (12, 12), (12, 12), (0.5, 0.5)),
    "ViT": ({"size": {"height": 12, "width": 9}, "crop_size": None}, (12, 9), (12, 9), IMAGENET),
    "old CLIP": ({"size": 14, "crop_size": 12, "do_center_crop": True}, 14, (12, 12), IMAGENET),
    "old DeiT": (
        {"size": 14, "crop_size": 12, "feature_extractor_type": "DeiTFeatureExtractor"},
        (14, 14),
        (12, 12),
        IMAGENET,
    ),
    "BEiT": (
        {"size": [12, 10], "crop_size": 8, "do_center_crop": False},
        (12, 10),
        (12, 10),
        IMAGENET,
    ),
    "ResNet": ({"size": {"shortest_edge": 12}, "crop_pct": 0.875}, 13, (12, 12), IMAGENET),
    "unnormalised": ({"size": 12, "do_normalize": False, **HALVES}, (12, 12), (12, 12), (0, 1)),
    "unscaled": (
        {"size": 12, "do_rescale": False, "image_mean": 51, "image_std": 25.5},
        (12, 12),
        (12, 12),
        (0.2, 0.1),
    ),
    "timm": ({"pretrained_cfg": TIMM}, 16, (12, 12), (TIMM["mean"], TIMM["std"])),
}


@pytest.mark.parametrize("kind", CONFIGS)
def test_a_configuration_above_the_model_is_followed(tmp_path, kind):
    config, resize, size, figures = CONFIGS[kind]
    name = "config.json" if kind == "timm" else "preprocessor_config.json"
    (tmp_path / name).write_text(json.dumps(config))
    path = write(tmp_path / "a.png", noise(30, 47))
    got, notes = inputs(passing(tmp_path / "onnx/m.onnx", "float[n,c,h,w]"), path)
    assert_normalised(got["a.png"], cropped(noise(30, 47), resize, size), *figures)
    assert name in notes


def test_options_go_before_the_configuration(tmp_path):
    (tmp_path / "preprocessor_config.json").write_text(
        json.dumps({"size": 30, "crop_size": 24, **HALVES})
    )
    path = write(tmp_path / "a.png", noise(47, 30))
    flags = ["--image-size", "8", "--mean", "0.1,0.2,0.3"]
    got, _ = inputs(passing(tmp_path / "m.onnx", "float[n,3,h,w]"), path, *flags)
    assert_normalised(got["a.png"], cropped(noise(47, 30), 10, (8, 8)), [0.1, 0.2, 0.3], 0.5)


def test_the_default_is_imagenets_but_for_an_image_that_fits(tmp_path):
    write(tmp_path / "data/photo.png", noise(300, 401))
    write(tmp_path / "data/fits.png", noise(224, 224))
    got, notes = inputs(passing(tmp_path / "m.onnx", "float[n,3,h,w]"), tmp_path / "data")
    assert_normalised(got["photo.png"], cropped(noise(300, 401), 256, (224, 224)), *IMAGENET)
    assert_normalised(got["fits.png"], np.array(noise(224, 224)), *IMAGENET)
    assert all(part in notes for part in ("224x224", "256x256", "0.485", "0.229", "ImageNet"))


@pytest.mark.parametrize(
    ("type", "mode", "axes"),
    [
        ("float[n,3,6,8]", "RGB", (2, 0, 1)),
        ("double[n,6,8,3]", "RGB", (0, 1, 2)),
        ("float[1,1,6,8]", "L", (0, 1)),
        ("float[n,6,8,1]", "L", (0, 1)),
        ("float[n,6,8]", "L", (0, 1)),
        ("float[n,48]", "L", (0, 1)),
        ("float[n,144]", "RGB", (2, 0, 1)),
    ],
)
def test_layouts(tmp_path, type, mode, axes):
    path = write(tmp_path / "a.png", noise(6, 8))
    flags = ["--image-size", "6x8", "--mean", "0,0,0", "--std", "1,1,1"]
    got, _ = inputs(passing(tmp_path / "m.onnx", type), path, *flags)
    assert_levels(got["a.png"] * 255, np.array(noise(6, 8).convert(mode)).transpose(axes))


@pytest.mark.parametrize(
    ("type", "flags", "config", "phrase"),
    [
        ("float[n,5,8,8]", [], "{}", "no batch of images"),
        ("float[n,50]", [], "{}", "--image-size"),
        ("float[n,3,8,8]", ["--image-size", "9"], "{}", "takes no images of 9x9"),
        ("uint8[n,3,8,8]", ["--mean", "1,1,1"], "{}", "takes pixels as they are"),
        ("float[n,3,8,8]", [], '{"image_std": [1, 0, 1]}', "the deviation 0"),
        ("float[n,3,8,8]", [], '{"image_mean": [1, 2]}', '"image_mean" is not one number or three'),
        ("float[n,3,8,8]", [], '{"size": 1e30}', '"size" is not the size'),
        ("float[n,3,8,8]", [], '{"size": 8, "crop_pct": 0}', '"crop_pct"'),
        ("float[n,3,8,8]", [], '{"size":', "preprocessor_config.json"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, type, flags, config, phrase):
    (tmp_path / "preprocessor_config.json").write_text(config)
    files = ["--data", write(tmp_path / "a.png", noise(8, 8)), "--out", tmp_path / "out.csv"]
    assert (
        phrase
        in cotan("predict", passing(tmp_path / "m.onnx", type), *files, *flags, status=1).stderr
    )
