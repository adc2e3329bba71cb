"""Writes files.zip: pictures as Pillow saves them, and what Pillow makes of them.

    python generate.py

For each decode/NAME, want/NAME is a PNG of its upright pixels on white.
resize/SOURCE-FILTER is a PNG of source/SOURCE at another size.
"""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

files: dict[str, bytes] = {}
random = np.random.default_rng(1)


def save(image: Image.Image, kind: str = "PNG", **options: Any) -> bytes:
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def add(name: str, image: Image.Image, kind: str, **options: Any) -> None:
    files["decode/" + name] = save(image, kind, **options)
    read = ImageOps.exif_transpose(Image.open(io.BytesIO(files["decode/" + name])))
    if read.mode == "I;16":  # Pillow would clip it to 255.
        read = Image.fromarray((np.asarray(read) >> 8).astype(np.uint8))
    white = Image.new("RGBA", read.size, "white")
    files["want/" + name] = save(Image.alpha_composite(white, read.convert("RGBA")).convert("RGB"))


def exif(orientation: int, endian: str) -> bytes:
    tags = Image.Exif()
    tags.endian = endian
    tags[0x010F] = "camera"
    tags[0x0112] = orientation
    return tags.tobytes()


y, x = np.mgrid[0:13, 0:19]
scene = np.stack([x * 14, y * 21, 255 - x * 7 - y * 9], axis=-1).astype(np.uint8)
scene[2:7, 3:8] = (255, 0, 0)
rgb = Image.fromarray(scene)
rgba = Image.fromarray(np.dstack([scene, (x * 17).clip(0, 255).astype(np.uint8)]))
second = ImageOps.invert(rgb)

for subsampling in ("4:4:4", "4:2:2", "4:2:0"):
    add(subsampling.replace(":", "") + ".jpeg", rgb, "JPEG", subsampling=subsampling)
add("progressive.jpeg", rgb, "JPEG", progressive=True)
add("restarts.jpeg", rgb, "JPEG", restart_marker_blocks=1)
add("gray.jpeg", rgb.convert("L"), "JPEG")
add("cmyk.jpeg", Image.merge("CMYK", rgba.split()), "JPEG")
add("rgb.jpeg", rgb, "JPEG", keep_rgb=True, subsampling="4:4:4")
add("multi.jpeg", rgb, "MPO", save_all=True, append_images=[second])
for orientation in range(1, 9):
    add(f"exif{orientation}.jpeg", rgb, "JPEG", exif=exif(orientation, "<>"[orientation % 2]))
add("rgb.png", rgb, "PNG")
add("alpha.png", rgba, "PNG")
add("gray-alpha.png", rgba.convert("LA"), "PNG")
add("one-bit.png", rgb.convert("1"), "PNG")
add("palette.png", rgb.quantize(16), "PNG")
add("palette-alpha.png", rgba.quantize(32), "PNG")
add("color-key.png", rgb, "PNG", transparency=(255, 0, 0))
add("sixteen.png", Image.fromarray((x * 3000 + y * 700).astype(np.uint16)), "PNG")
add("exif.png", rgb, "PNG", exif=exif(6, ">"))
add("lossy.webp", rgb, "WEBP")
add("lossy-alpha.webp", rgba, "WEBP")
add("lossless.webp", rgb, "WEBP", lossless=True)
add("lossless-alpha.webp", rgba, "WEBP", lossless=True)
add("exif.webp", rgb, "WEBP", exif=exif(8, "<"))
add("animated.webp", rgb, "WEBP", save_all=True, append_images=[second])
add("animated-alpha.webp", ImageOps.mirror(rgba).crop((0, 0, 17, 13)), "WEBP", save_all=True, append_images=[second.crop((0, 0, 17, 13))])
add("animated.gif", rgb, "GIF", save_all=True, append_images=[second])
add("transparent.gif", rgb.quantize(8), "GIF", transparency=2)
add("rgb.bmp", rgb, "BMP")
add("palette.bmp", rgb.quantize(16), "BMP")
add("one-bit.bmp", rgb.convert("1"), "BMP")
files["refuse/AVIF"] = save(rgb, "AVIF")
files["refuse/TIFF"] = save(rgb.resize((2, 2)), "TIFF")

sizes = {
    "shrink": ((61, 47), (13, 9)),
    "grow": ((7, 5), (23, 18)),
    "mixed": ((40, 6), (11, 17)),
    "across": ((20, 8), (19, 8)),
    "down": ((8, 20), (8, 21)),
    "dot": ((1, 1), (5, 4)),
    "strip": ((3, 310), (8, 12)),
}
for name, ((width, height), size) in sizes.items():
    # Black and white noise drives the sums out of range on both sides.
    source = Image.fromarray(random.choice(np.array([0, 0, 90, 255, 255], np.uint8), (height, width, 3)))
    files["source/" + name] = save(source)
    for method in ("BILINEAR", "BICUBIC", "LANCZOS"):
        files[f"resize/{name}-{method}"] = save(source.resize(size, Image.Resampling[method]))

with zipfile.ZipFile(Path(__file__).with_name("files.zip"), "w") as archive:
    for name, data in files.items():
        archive.writestr(zipfile.ZipInfo(name), data)
