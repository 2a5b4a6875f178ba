"""The built-in programs. Each file has one program: its kernels, then the factory that builds it.

| Program               | Serves                                      | Unit of work                | Uses compute |
|-----------------------|---------------------------------------------|-----------------------------|--------------|
| A: row-invariant      | row-major permute, the last dim stays       | a row, or 32 KiB of one     | no           |
| B: blocked generic    | any other row-major permute                 | a 32x32 block               | yes          |
| C: tile-invariant     | tiled permute, the last two dims stay last  | an output tile              | if they swap |
| D: tile row-invariant | tiled permute, one of those two ends last   | an input tile               | if it is H   |
| E: tiled generic      | any other tiled permute                     | a 32x32 block               | yes          |
| tilize, untilize      | a change of layout                          | 32 rows of up to four tiles | yes          |
| box copy              | slice, split, concat, offset copy           | up to 32 rows               | no           |

Transpose is a permute, and clone is the identity. The programs address shards directly, except that a row-major tensor
whose rows span several shards goes through DRAM by a box copy.

Every program fills all of a tiled output's padding with `pad_value`, bit for bit. That differs from tt-metal, where C
ignores it and D sets only the padding rows.
"""
