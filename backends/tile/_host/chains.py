"""The recursive permute: every permutation of four dims as a chain of three kinds of transpose."""

CN = (1, 0, 2, 3)
HC = (0, 2, 1, 3)
WH = (0, 1, 3, 2)

# In execution order, as tenstorrent/tt-metal chained them before it had a generic kernel.
CHAINS: dict[tuple[int, ...], list[tuple[int, ...]]] = {
    (0, 1, 2, 3): [],
    (0, 1, 3, 2): [WH],
    (0, 2, 1, 3): [HC],
    (0, 2, 3, 1): [HC, WH],
    (0, 3, 1, 2): [WH, HC],
    (0, 3, 2, 1): [WH, HC, WH],
    (1, 0, 2, 3): [CN],
    (1, 0, 3, 2): [CN, WH],
    (1, 2, 0, 3): [CN, HC],
    (1, 2, 3, 0): [CN, HC, WH],
    (1, 3, 0, 2): [CN, WH, HC],
    (1, 3, 2, 0): [CN, WH, HC, WH],
    (2, 0, 1, 3): [HC, CN],
    (2, 0, 3, 1): [HC, CN, WH],
    (2, 1, 0, 3): [CN, HC, CN],
    (2, 1, 3, 0): [CN, HC, CN, WH],
    (2, 3, 0, 1): [HC, CN, WH, HC],
    (2, 3, 1, 0): [HC, CN, WH, HC, WH],
    (3, 0, 1, 2): [WH, HC, CN],
    (3, 0, 2, 1): [WH, HC, CN, WH],
    (3, 1, 0, 2): [WH, CN, HC, CN],
    (3, 1, 2, 0): [WH, CN, HC, CN, WH],
    (3, 2, 0, 1): [WH, HC, CN, WH, HC],
    (3, 2, 1, 0): [WH, HC, CN, WH, HC, WH],
}
