"""Compares the images that dew reads and writes with what Pillow and NumPy make of the same files."""

import io
import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy
from PIL import Image, ImageOps, ImageSequence
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

RNG = numpy.random.default_rng(0)


def dew(folder, tool, *arguments):
    command = [Path(sys.argv[1]).resolve() / f"dew-{tool}", *map(str, arguments), "--quiet"]
    return subprocess.check_output(command, cwd=folder)


def stored(folder, *arguments):
    dew(folder, "window", "images", *arguments, "-o", "data", "--ratios", 1)
    shape = json.loads((folder / "data/manifest.json").read_text())["schema"]["image"]
    return numpy.load(folder / "data/train.pixels.00000.npy").reshape(-1, *shape.values())


def require_close(name, ours, theirs, most):
    ours, theirs = numpy.squeeze(ours).astype(int), numpy.squeeze(numpy.asarray(theirs)).astype(int)
    assert ours.shape == theirs.shape, f"{name}: {ours.shape} against {theirs.shape}"
    assert numpy.abs(ours - theirs).max() <= most, f"{name}: off by {numpy.abs(ours - theirs).max()}"


def picture(width=37, height=23):
    return Image.fromarray(RNG.integers(256, size=(6, 7, 4), dtype="u1")).resize((width, height))


def as_viewed(path):
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode == "I;16":
        image = Image.fromarray(numpy.rint(numpy.asarray(image) / 257).astype("u1"))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def check_formats(folder):
    base = picture()
    solid = base.convert("RGB")
    files = [(f"{mode}.png", base.convert(mode), {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
    files += [(f"{mode}.jpg", solid.convert(mode), {}) for mode in ("L", "RGB", "CMYK")]
    files += [(f"{mode}.bmp", base.convert(mode), {}) for mode in ("1", "L", "RGB", "RGBA")]
    files += [
        ("palette.bmp", solid.quantize(200), {}),
        ("lossy.webp", solid, {}),
        ("lossy-alpha.webp", base, {}),
        ("lossless.webp", base, {"lossless": True}),
        ("animated.webp", solid, {"save_all": True, "append_images": [picture().convert("RGB")]}),
        ("deep.png", Image.fromarray(RNG.integers(65536, size=(5, 9), dtype="u2")), {}),
        ("keyed.png", solid.quantize(4), {"transparency": 1, "bits": 2}),
        ("progressive.jpg", solid, {"progressive": True}),
        ("really-a-png.jpg", solid, {"format": "PNG"}),
    ]
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        exif.endian = "<>"[orientation % 2]
        files += [(f"turned{orientation}.{kind}", solid, {"exif": exif}) for kind in ("JPG", "png", "webp")]
    for name, image, options in files:
        image.save(folder / name, **options)
        require_close(name, stored(folder, name, "--channels", 3), as_viewed(folder / name), 1)
    require_close("grey", stored(folder, "RGB.png", "--channels", 1), solid.convert("L"), 0)
    return len(files)


def bmp(bits, compression, table, rows, header=40, height=5):
    """A BMP 7 pixels wide. `table` holds its masks or its palette."""
    if header == 12:
        info = struct.pack("<IHHHH", 12, 7, height, 1, bits)
    else:
        info = struct.pack("<IiiHHII16x", header, 7, height, 1, bits, compression, len(rows))
    info = (info + table).ljust(header, b"\0")
    return struct.pack("<2sI4xI", b"BM", 14 + len(info) + len(rows), 14 + len(info)) + info + rows


def check_bmp_forms(folder):
    """Those that Pillow reads but does not write."""
    runs = {8: [3, 9, 0, 4, 1, 2, 3, 4, 0, 0], 4: [3, 0x9A, 0, 4, 0x12, 0x34, 0, 0]}
    files = {
        "4 bits": bmp(4, 0, RNG.bytes(64), RNG.bytes(20)),
        "OS/2": bmp(8, 0, RNG.bytes(768), RNG.bytes(40), header=12),
        "top down": bmp(24, 0, b"", RNG.bytes(120), height=-5),
        "555": bmp(16, 0, b"", RNG.bytes(80)),
        "565": bmp(16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F), RNG.bytes(80)),
        "alpha": bmp(32, 3, struct.pack("<4I", 0xFF0000, 0xFF00, 0xFF, 0xFF000000), RNG.bytes(140), 124),
        "RLE8": bmp(8, 1, RNG.bytes(1024), bytes(runs[8] * 5 + [0, 1])),
        "RLE4": bmp(4, 2, RNG.bytes(64), bytes(runs[4] * 5 + [0, 1])),
    }
    for name, data in files.items():
        (folder / "form.bmp").write_bytes(data)
        require_close(name, stored(folder, "form.bmp"), as_viewed(folder / "form.bmp"), 1)


def check_16_bit_pictures(folder):
    values = RNG.integers(4096, size=(3, 5, 9), dtype="u2")
    values[0] //= 20  # alone, it would pass for 8 bits
    for index, one in enumerate(values):
        Image.fromarray(one).save(folder / f"scan{index}.png")
    ours = stored(folder, *(f"scan{index}.png" for index in range(3)))
    require_close("12 bits", ours, numpy.rint(values / 4095 * 255), 0)


def check_resizing(folder):
    fits = {"crop": ImageOps.fit, "pad": ImageOps.pad, "stretch": Image.Image.resize}
    for width, height in ((200, 100), (48, 96), (8, 4)):
        image = picture(width, height).convert("RGB")
        image.save(folder / "large.png")
        for name, fit in fits.items():
            ours = stored(folder, "large.png", "--size", "32x24", "--fit", name)
            require_close(f"{name} of {width}x{height}", ours, fit(image, (32, 24), Image.BICUBIC), 1)


def check_arrays(folder):
    clips = RNG.integers(256, size=(4, 3, 6, 5, 3), dtype="u1")
    forms = [
        clips,
        clips.astype(">i4"),
        clips.astype("u2") * 257,
        clips / 255,
        (clips / 127.5 - 1).astype("f2"),
    ]
    for array in [*forms, clips[:, 0], clips[:, 0, ..., 0]]:
        numpy.save(folder / "array.npy", array)
        require_close(array.dtype, stored(folder, "array.npy"), clips if array.ndim == 5 else array, 0)
    for array, axes in ((clips[:, 0], (0, 3, 1, 2)), (clips[:, :2], (0, 1, 4, 2, 3))):
        numpy.save(folder / "array.npy", numpy.ascontiguousarray(array.transpose(axes)))
        require_close("channels first", stored(folder, "array.npy"), array, 0)
    numpy.save(folder / "array.npy", clips)
    stored(folder, "array.npy")
    animation = Image.open(io.BytesIO(dew(folder, "window", "show", "data", "--count", 1, "-o", "-")))
    require_close(
        "animation", clips[0], [numpy.asarray(frame) for frame in ImageSequence.Iterator(animation)], 0
    )


def check_drawings(folder):
    dew(
        folder,
        "train",
        "diffusion",
        "--data",
        "data",
        "-o",
        "run",
        "--set",
        "train.steps=2",
        "--set",
        "train.batch=2",
    )
    for output in ("drawn.png", "drawn.npy"):
        dew(folder, "sample", "generate", "run", "--steps", 2, "-o", output)
    require_close("drawing", numpy.load(folder / "drawn.npy")[0, 0], Image.open(folder / "drawn.png"), 0)
    events = EventAccumulator(str(folder / "run/tensorboard")).Reload()
    assert Image.open(io.BytesIO(events.Images("previews/image")[0].encoded_image_string)).width == 10 * 7 - 2


def check_probes(folder):
    labels = numpy.arange(600) % 4
    images = RNG.normal(128, 50, (600, 8, 8)) + 25 * RNG.normal(size=(4, 8, 8))[labels]
    for name, array in {"known": images[:400], "asked": images[400:]}.items():
        numpy.save(folder / f"{name}.npy", array.clip(0, 255).astype("u1"))
    numpy.save(folder / "labels.npy", labels)
    dew(folder, "window", "images", "known.npy", "--val", "asked.npy", "--labels", "labels.npy", "-o", "data")
    settings = ["--set", "train.steps=3", "--set", "model.width=24", "--set", "model.patch=4"]
    settings += ["--set", "train.precision=fp32"]  # as in embed
    dew(folder, "train", "jepa", "--data", "data", "-o", "jepa", *settings)
    dew(folder, "sample", "embed", "jepa", "known.npy", "asked.npy", "-o", "features.npy")
    features = numpy.load(folder / "features.npy").astype(float)
    logged = json.loads((folder / "jepa/experiment.json").read_text())["final_metrics"]["val"]

    one_hot = numpy.eye(4)[labels[:400]]
    scaled = (features - features[:400].mean(0)) / features[:400].std(0)
    gram = scaled[:400].T @ scaled[:400] / 400 + 1e-4 * numpy.eye(24)
    linear = scaled[400:] @ numpy.linalg.solve(gram, scaled[:400].T @ one_hot / 400) + one_hot.mean(0)
    units = features / numpy.linalg.norm(features, axis=1, keepdims=True)
    cosines = units[400:] @ units[:400].T
    votes = numpy.exp(cosines / 0.07) * (cosines >= numpy.sort(cosines)[:, [-20]]) @ one_hot
    for name, scores in {"linear": linear, "knn": votes}.items():
        accuracy = (scores.argmax(1) == labels[400:]).mean()
        assert 0.3 < accuracy < 1, f"{name}: {accuracy} would tell nothing"
        assert abs(accuracy - logged[f"accuracy/{name}"]) < 0.006, f"{name}: {accuracy} against {logged}"
    variances = numpy.linalg.eigvalsh(numpy.cov(features[400:].T))
    assert abs(variances.sum() ** 2 / (variances**2).sum() - logged["feature_rank"]) < 1e-3


def main():
    with tempfile.TemporaryDirectory() as name:
        files = check_formats(Path(name))
        checks = (check_bmp_forms, check_16_bit_pictures, check_resizing, check_arrays)
        for check in (*checks, check_drawings, check_probes):
            check(Path(name))
    print(f"images: {files} kinds of file, resizing, arrays, animations and probes match Pillow and NumPy")


if __name__ == "__main__":
    main()
