#version 450
// A permutation through shared memory. A group reads a tile in the source's order and writes it in the target's, so
// both fall in long runs. A tile is a box over any number of dims, which keeps runs long when inner dims are short.
//
// A tile is made of cells of SIDE x SIDE elements. With SIDE 4 a cell is four wide accesses, turned in registers.
//
// No load is conditional, because compilers move a load into the branch that uses it, and latencies then add up.
// Instead a tile that would hang over an edge is moved inwards, and spare invocations load the last cell. Neither
// stores what is another's to store.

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
layout(constant_id = 3) const bool IS_EVEN = false;  // no tile hangs over an edge, and no invocation is spare

layout(binding = 0, std430) writeonly buffer Target { Stored target_data[]; };
layout(binding = 1, std430) readonly buffer Source { Stored source_data[]; };

const uint READ = 0;
const uint WRITE = 1;

// Pairs are for the source and the target.
layout(binding = 3, std140) uniform Tile {
    uvec2 first_cut_strides;
    uvec2 second_cut_strides;
    uvec2 row_steps;  // between the rows of a cell
    uint last_cell;
    SmallDigit cell_digits[2][MAX_DIGITS + 1];  // x: in the tensor, y: in shared memory; z and w as for a corner
};

shared Element tile[SIDE * SLOTS];

uint cell_number(uint turn) {
    return turn * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
}

void locate_cells(uint side, uvec2 corner, out uvec4 cells[PER_INVOCATION]) {
    uint quotients[PER_INVOCATION];
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        quotients[turn] = min(cell_number(turn), last_cell);
        cells[turn] = uvec4(corner[side], 0, 0, 0) + quotients[turn] * cell_digits[side][0].step;
    }
    for (uint place = 1; cell_digits[side][place].multiplier != 0; place++) {
        SmallDigit digit = cell_digits[side][place];
        [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
            quotients[turn] = high_product(quotients[turn], digit.multiplier);
            cells[turn] += quotients[turn] * digit.step;
        }
    }
}

void main() {
    if (group_number() >= count) {
        return;
    }
    uvec4 place[1];
    locate(group_number(), 0, place);
    uvec2 overhang = uvec2(max(ivec2(place[0].zw), 0));
    uvec2 corner = place[0].xy - overhang.x * first_cut_strides - overhang.y * second_cut_strides;

    uvec4 reads[PER_INVOCATION];
    locate_cells(READ, corner, reads);
    Element held[PER_INVOCATION][SIDE];
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        [[unroll]] for (uint row = 0; row < SIDE; row++) {
            held[turn][row] = Element(source_data[reads[turn].x + row * row_steps[READ]]);
        }
    }
    // This is worked out while the loads are on their way.
    uvec4 writes[PER_INVOCATION];
    locate_cells(WRITE, corner, writes);
    uint own = 0;  // a bit for each turn
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        own |= uint(cell_number(turn) <= last_cell && all(greaterThanEqual(writes[turn].zw, overhang))) << turn;
    }

    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        [[unroll]] for (uint row = 0; row < SIDE; row++) {
            if (IS_EVEN || cell_number(turn) <= last_cell) {
                tile[row * SLOTS + reads[turn].y] = column(held[turn], row);
            }
        }
    }
    barrier();
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        [[unroll]] for (uint row = 0; row < SIDE; row++) {
            held[turn][row] = tile[row * SLOTS + writes[turn].y];
        }
    }
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        [[unroll]] for (uint row = 0; row < SIDE; row++) {
            if (IS_EVEN || (own >> turn & 1) != 0) {
                target_data[writes[turn].x + row * row_steps[WRITE]] = Stored(held[turn][row]);
            }
        }
    }
}
