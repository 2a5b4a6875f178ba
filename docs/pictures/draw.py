"""Redraws the pictures of docs/reference/layouts.md from the layouts themselves: `python docs/pictures/draw.py`."""

from math import prod
from pathlib import Path

import numpy as np

from tensor_conformance import layouts

CELL, GAP, LABEL = 26, 8, 150
COLOURS = ("#cfe3f7", "#d5efd2", "#fbe3c4", "#e8d7f3")
PADDING = "#e4e4e4"


def text(x: float, y: float, words: object, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{colour}" stroke="#555"/>'


def save(name: str, width: int, height: int, shapes: list[str]) -> None:
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif"'
    lines = [f'{head} font-size="12">', '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"]
    Path(__file__).with_name(f"{name}.svg").write_text("\n".join(lines))


def strips(name: str, shape: tuple[int, ...], rows: list[tuple[layouts.Layout, int]], per_line: int = 24) -> None:
    """Each layout's storage from left to right, in groups of the given size, coloured by logical row."""
    array, shapes, y = np.arange(prod(shape), dtype=np.int8).reshape(shape), [], GAP
    for layout, group in rows:
        shapes.append(text(GAP, y + 17, layout, "start"))
        storage = layout.pack(array, padding=-1)
        for slot, element in enumerate(storage.tolist()):
            line, column = divmod(slot, per_line)
            x, top = LABEL + column * CELL + column // group * GAP, y + line * (CELL + 3)
            shapes.append(box(x, top, CELL, CELL, PADDING if element < 0 else COLOURS[element // shape[-1] % 4]))
            shapes.append(text(x + CELL / 2, top + 17, "" if element < 0 else element))
        y += -(-storage.size // per_line) * (CELL + 3) + GAP
    save(name, LABEL + per_line * CELL + per_line // 4 * GAP, y, shapes)


def tiles(height: int, width: int, scale: int = 5) -> None:
    """A matrix under its faces, each with the storage index at which it starts."""
    layout, padded = layouts.Tiled(), (-(-height // 32) * 32, -(-width // 32) * 32)
    slots = layout.unpack(np.arange(prod(padded)), padded)
    shapes = [box(GAP, GAP, padded[1] * scale, padded[0] * scale, PADDING)]
    shapes.append(box(GAP, GAP, width * scale, height * scale, COLOURS[0]))
    for row, column in np.ndindex(padded[0] // 16, padded[1] // 16):
        x, y = GAP + column * 16 * scale, GAP + row * 16 * scale
        shapes += [
            box(x, y, 16 * scale, 16 * scale, "none"),
            text(x + 4, y + 14, slots[row * 16, column * 16], "start"),
        ]
        if row % 2 == column % 2 == 0:
            shapes.append(box(x, y, 32 * scale, 32 * scale, "none").replace("/>", ' stroke-width="3"/>'))
    save("tiled", padded[1] * scale + 2 * GAP, padded[0] * scale + 2 * GAP, shapes)


if __name__ == "__main__":
    strips("buffer", (2, 2, 3), [(layout, 24) for layout in map(layouts.Buffer, ("width", "height", "channels"))])
    strips("strided", (2, 3), [(layouts.Strided((4, 1), 2), 24), (layouts.Strided((1, 3)), 24)])
    strips("texture", (2, 2, 3), [(layout, 4) for layout in map(layouts.Texture, ("width", "height", "channels"))])
    blocks = [("4W", 4), ("4C", 4), ("4C1W", 4), ("4W4C", 16), ("4H4W", 16)]
    strips("blocked", (5, 1, 2), [(layouts.Blocked(block), size) for block, size in blocks], per_line=16)
    tiles(40, 70)
