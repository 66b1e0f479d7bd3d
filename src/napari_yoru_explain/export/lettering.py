"""Text and colour bars drawn straight into pixels, which is many times quicker than a figure."""

import textwrap
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_yoru_explain.core.frames import Frame
from napari_yoru_explain.export.palette import SCALES

JAPANESE_FONTS = (
    "Yu Gothic",
    "Meiryo",
    "MS Gothic",
    "Hiragino Sans",
    "Noto Sans CJK JP",
    "IPAGothic",
)
_FIRST_CJK = "\u2e80"


@cache
def _font(size: int, needs_japanese: bool) -> ImageFont.FreeTypeFont:
    spec = find_spec("matplotlib")  # it brings the font, and is slow to import
    assert spec is not None
    file = str(Path(spec.origin or "").parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf")
    if needs_japanese:
        from matplotlib.font_manager import fontManager

        file = next((one.fname for one in fontManager.ttflist if one.name in JAPANESE_FONTS), file)
    return ImageFont.truetype(file, size, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=2048)
def _word(word: str, size: int) -> Frame:
    """Black on white, with a space after it. Captions share most of their words."""
    font = _font(size, max(word, default="") >= _FIRST_CJK)
    image = Image.new("L", (max(round(font.getlength(f"{word} ")), 1), line_height(size)), 255)
    ImageDraw.Draw(image).text((0, size), word, 0, font, anchor="ls")
    return np.asarray(image)[..., None]


def line_height(size: int) -> int:
    return round(1.35 * size)


def paragraph(text: str, width: int, size: int, *, centred: bool = False) -> Frame:
    """The text in lines of this width, black on white."""
    lines: list[list[Frame]] = [[]]
    longest, used = max(width // size, 1), 0
    for word in (part for whole in text.split() for part in textwrap.wrap(whole, longest)):
        picture = _word(word, size)[:, :width]
        if lines[-1] and used + picture.shape[1] > width:
            lines.append([])
            used = 0
        lines[-1].append(picture)
        used += picture.shape[1]
    height = line_height(size)
    page = np.full((height * len(lines), width, 3), 255, np.uint8)
    for place, words in enumerate(filter(None, lines)):
        line = np.hstack(words)
        left = (width - line.shape[1]) // 2 if centred else 0
        page[place * height : (place + 1) * height, left : left + line.shape[1]] = line
    return page


def colour_strip(name: str, limit: float, label: str, width: int, size: int) -> Frame:
    """A horizontal colour bar in R,G,B, with the values of its ends and a label below it."""
    low, high = SCALES[name].limits(limit)
    third, margin = width // 3, width // 5
    values = np.linspace(low, high, width - 2 * margin)[None].repeat(size, 0)
    bar = SCALES[name].over(np.full((*values.shape, 3), 255, np.uint8), values, limit)
    ticks = np.full((line_height(size), width, 3), 255, np.uint8)
    for value, middle in ((low, margin), ((low + high) / 2, width // 2), (high, width - margin)):
        text = paragraph(f"{value:.2g}", third, size, centred=True)[: len(ticks)]
        part = ticks[:, middle - third // 2 :][:, :third]
        np.minimum(part, text[:, : part.shape[1]], out=part)
    bar = np.pad(bar, ((size // 2, 0), (margin, margin), (0, 0)), constant_values=255)
    return np.vstack([bar, ticks, paragraph(label, width, size, centred=True)])
