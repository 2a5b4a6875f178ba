#version 450
// A permutation through shared memory. A group reads a tile in the source's order and writes it in the target's, so
// both fall in long runs. A tile is a box over any number of dims, which keeps runs long when inner dims are short.
//
// A tile is made of cells of SIDE x SIDE elements. With SIDE 4 a cell is four wide accesses, turned in registers.

#extension GL_EXT_control_flow_attributes : require
#if SIDE == 4
#include "quad.glsl"
#else
#include "element.glsl"
#define column(rows, lane) rows[lane]
#endif
#include "grid.glsl"

// A tile's corner. x: in the source, y: in the target; z and w, where positive: the overhang along the two cut dims.
#define WALKERS 1
#include "walk.glsl"

layout(constant_id = 1) const uint PER_INVOCATION = 1;
layout(constant_id = 2) const uint SLOTS = 1;

layout(binding = 0, std430) writeonly buffer Target { Stored target_data[]; };
layout(binding = 1, std430) readonly buffer Source { Stored source_data[]; };

// As in walk.glsl, for the cells of a tile. Their numbers are small, so a multiplication alone divides them.
// x is a cell's offset from the corner. y has its shared slot in the low half, and above that a field for its
// position along each cut dim. Adding the overhang carries a field into `edge_bits` if the cell is outside the tensor.
struct CellDigit {
    uvec2 step;
    uint multiplier;
};

const uint READ = 0;
const uint WRITE = 1;

layout(binding = 3, std140) uniform Tile {
    uvec2 field_units;
    uvec2 row_steps;  // between the rows of a cell, on each side
    uint edge_bits;
    uint volume;
    CellDigit cell_digits[2][MAX_DIGITS + 1];
};

shared Element tile[SIDE * SLOTS];

uint cell_number(uint turn) {
    return turn * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
}

void locate_cells(uint side, uvec2 start, out uvec2 cells[PER_INVOCATION]) {
    uint quotients[PER_INVOCATION];
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        quotients[turn] = cell_number(turn);
        cells[turn] = start + quotients[turn] * cell_digits[side][0].step;
    }
    for (uint place = 1; cell_digits[side][place].multiplier != 0; place++) {
        CellDigit digit = cell_digits[side][place];
        [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
            quotients[turn] = high_product(quotients[turn], digit.multiplier);
            cells[turn] += quotients[turn] * digit.step;
        }
    }
}

bool is_inside(uint turn, uvec2 cell) {
    return cell_number(turn) < volume && (cell.y & edge_bits) == 0;
}

uint slot(uvec2 cell, uint row) {
    return row * SLOTS + (cell.y & 0xffffu);
}

void main() {
    if (group_number() >= count) {
        return;
    }
    uvec4 corner[1];
    locate(group_number(), 0, corner);
    uvec2 overhang = uvec2(max(ivec2(corner[0].zw), 0)) * field_units;
    uint fields = overhang.x + overhang.y;

    uvec2 cells[PER_INVOCATION];
    locate_cells(READ, uvec2(corner[0].x, fields), cells);
    // Every load is issued before the first store. Cells outside read the corner, which costs less than a branch.
    Element held[PER_INVOCATION][SIDE];
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        uint offset = is_inside(turn, cells[turn]) ? cells[turn].x : corner[0].x;
        [[unroll]] for (uint row = 0; row < SIDE; row++) {
            held[turn][row] = Element(source_data[offset + row * row_steps[READ]]);
        }
    }
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        if (is_inside(turn, cells[turn])) {
            [[unroll]] for (uint row = 0; row < SIDE; row++) {
                tile[slot(cells[turn], row)] = column(held[turn], row);
            }
        }
    }

    locate_cells(WRITE, uvec2(corner[0].y, fields), cells);
    barrier();
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        if (is_inside(turn, cells[turn])) {
            [[unroll]] for (uint row = 0; row < SIDE; row++) {
                target_data[cells[turn].x + row * row_steps[WRITE]] = Stored(tile[slot(cells[turn], row)]);
            }
        }
    }
}
