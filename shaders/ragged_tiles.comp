#version 450
// A permutation through shared memory, by wide and aligned accesses whatever the extents and offsets are.
//
// A group loads the aligned 16-byte chunks that cover its tile's rows, which are contiguous in the source, and keeps
// them as they are. It then puts each aligned word of the tile's runs, which are contiguous in the target, together
// from single elements. A tile may load a margin as well, so that its runs can hand over to the next tile's at an
// aligned address. Only elements outside a run's whole words are stored one by one.
//
// A slot is a byte offset into shared memory. It is linear in the tile's coordinates, with strides that equal the
// source's modulo 16, so each chunk is aligned there too. Loads may reach past the tile, but not past the buffer.

#extension GL_EXT_control_flow_attributes : require
#include "element.glsl"
#include "grid.glsl"

// A tile's corner. x: in the source, in bytes; y: in the target; z: along the line that its runs are parts of;
// w: along the other loop that tiles cut.
#define WALKERS 1
#include "walk.glsl"

const uint LANES = 4 / WIDTH;     // elements in a word
const uint BITS = 8 * WIDTH;
const uint SPAN = 2 * LANES - 1;  // any word of a run lies within so many elements from a multiple of LANES on

layout(constant_id = 1) const uint PER_INVOCATION = 1;  // chunks of a tile
layout(constant_id = 2) const uint WORDS = 1;
layout(constant_id = 3) const uint RUNS = 1;
layout(constant_id = 4) const uint SKEW = 0;  // unless 0, a word is left free after each 2^SKEW bytes, for the banks' sake
layout(constant_id = 5) const bool HAS_ENDS = true;  // false where all runs are whole words
layout(constant_id = 6) const uint TILES = 1;        // that a group takes in turn

layout(binding = 0, std430) writeonly buffer TargetWords { uint target_words[]; };
layout(binding = 0, std430) writeonly buffer Target { Stored target_data[]; };
layout(binding = 1, std430) readonly buffer Source { uvec4 source_chunks[]; };

// Lengths are in elements.
layout(binding = 3, std140) uniform Tile {
    uvec2 extents;     // of the whole move, along z and w
    uint tile_length;  // along z
    uint run_length;
    uint reach;        // of a run, with its margin
    uint alignment;    // at which one run of a line hands over to the next; a power of two
    uint chunk_count;
    uint run_count;
    uint spacing;      // between the numbers of a group's tiles
    SmallDigit chunk_digits[MAX_DIGITS + 1];    // x: in the source, y: the slot
    SmallDigit run_digits[MAX_DIGITS + 1];      // x: the slot; y, z and w as for a corner
    SmallDigit element_digits[MAX_DIGITS + 1];  // of a run. x: the slot
};

// Shared memory takes whole words and gives single elements.
#if WIDTH == 1
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#define Lanes u8vec4
#define as_lanes unpack8
#elif WIDTH == 2
#extension GL_EXT_shader_explicit_arithmetic_types_int16 : require
#define Lanes u16vec2
#define as_lanes unpack16
#else
#define Lanes uint
#define as_lanes uint
#endif

shared Lanes tile[WORDS];
shared uvec4 corners[TILES];
shared uvec4 runs[RUNS];  // x: its start in the target, y: its first slot; z and w: the part of it to write

uint skewed(uint slot) {
    return SKEW == 0 ? slot : slot + (slot >> SKEW) * 4;
}

uint element_at(uint slot) {
    uint place = skewed(slot);
#if WIDTH == 4
    return tile[place / 4];
#else
    return uint(tile[place / 4][place % 4 / WIDTH]);
#endif
}

uint to_next(uint multiple, uint offset) {
    return (0 - offset) & (multiple - 1);
}

// The elements of a run before its first whole word.
uint head_of(uvec4 run) {
    return HAS_ENDS ? to_next(LANES, run.x) : 0;
}

void locate_chunks(out uvec2 chunks[PER_INVOCATION]) {
    uint quotients[PER_INVOCATION];
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        quotients[turn] = min(turn * gl_WorkGroupSize.x + gl_LocalInvocationID.x, chunk_count - 1);
        chunks[turn] = quotients[turn] * chunk_digits[0].step.xy;
    }
    for (uint place = 1; chunk_digits[place].multiplier != 0; place++) {
        [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
            quotients[turn] = high_product(quotients[turn], chunk_digits[place].multiplier);
            chunks[turn] += quotients[turn] * chunk_digits[place].step.xy;
        }
    }
}

uvec4 locate_run(uint number, uvec4 corner) {
    uvec4 place = uvec4(corner.x % 16, corner.yzw) + number * run_digits[0].step;
    for (uint digit = 1; run_digits[digit].multiplier != 0; digit++) {
        number = high_product(number, run_digits[digit].multiplier);
        place += number * run_digits[digit].step;
    }
    uint own = min(run_length, corner.z + tile_length - place.z);
    uint left = place.z < extents.x && place.w < extents.y ? extents.x - place.z : 0;
    uint first = place.z == 0 ? 0 : to_next(alignment, place.y);
    return uvec4(place.yx, first, min(own + to_next(alignment, place.y + own), left));
}

void locate_elements(uint first, out uint slots[SPAN]) {
    uint quotients[SPAN];
    [[unroll]] for (uint lane = 0; lane < SPAN; lane++) {
        quotients[lane] = first + lane;
        slots[lane] = quotients[lane] * element_digits[0].step.x;
    }
    for (uint place = 1; element_digits[place].multiplier != 0; place++) {
        [[unroll]] for (uint lane = 0; lane < SPAN; lane++) {
            quotients[lane] = high_product(quotients[lane], element_digits[place].multiplier);
            slots[lane] += quotients[lane] * element_digits[place].step.x;
        }
    }
}

void load(uint corner, uvec2 chunks[PER_INVOCATION], out uvec4 held[PER_INVOCATION]) {
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        held[turn] = source_chunks[min((corner + chunks[turn].x) / 16, source_chunks.length() - 1)];
    }
}

void share(uint corner, uvec2 chunks[PER_INVOCATION], uvec4 held[PER_INVOCATION]) {
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        if (turn * gl_WorkGroupSize.x + gl_LocalInvocationID.x < chunk_count) {
            uint first = skewed((corner % 16 + chunks[turn].y) / 16 * 16) / 4;
            [[unroll]] for (uint word = 0; word < 4; word++) {
                tile[first + word] = as_lanes(held[turn][word]);
            }
        }
    }
}

// The word that begins within LANES elements from `first`, whose `slots` these are.
void store_word(uvec4 run, uint first, uint slots[SPAN]) {
    uint head = head_of(run);
    if (first + head >= run.z && first + head + LANES <= run.w) {
        // Each element goes to its place in the run modulo LANES, and the word is then turned by the head.
        uint word = element_at(run.y + slots[LANES - 1]) << (LANES - 1) * BITS;
        [[unroll]] for (uint lane = 0; lane < LANES - 1; lane++) {
            word |= element_at(run.y + (lane < head ? slots[lane + LANES] : slots[lane])) << lane * BITS;
        }
        target_words[(run.x + head + first) / LANES] = word >> head * BITS | word << (32 - head * BITS) % 32;
    }
}

// Neighbouring invocations take the lanes of the word before a run's whole ones, and of the word after them.
void store_end(uvec4 run, uint lane) {
    uint head = min(head_of(run), run.w);
    uint number = lane < LANES ? lane : run.w - (run.w - head) % LANES + lane - LANES;
    if (number >= run.z && number < (lane < LANES ? head : run.w)) {
        uint slots[SPAN];
        locate_elements(number, slots);
        target_data[run.x + number] = Stored(element_at(run.y + slots[0]));
    }
}

void main() {
    uint invocation = gl_LocalInvocationID.x;
    // Groups that run at the same time are then at neighbouring tiles.
    uint first_tile = group_number() + group_number() / spacing * spacing * (TILES - 1);
    if (first_tile >= count) {
        return;
    }
    uint tiles = min(TILES, (count - 1 - first_tile) / spacing + 1);
    if (invocation < tiles) {
        uvec4 corner[1];
        locate(first_tile + invocation * spacing, 0, corner);
        corners[invocation] = corner[0];
    }
    uvec2 chunks[PER_INVOCATION];
    locate_chunks(chunks);
    barrier();
    uvec4 held[PER_INVOCATION];
    load(corners[0].x, chunks, held);

    // An invocation takes the same word of every few runs, and so finds its elements' slots only once.
    uint words = reach / LANES;
    uint runs_at_once = gl_WorkGroupSize.x / words;
    uint first_run = invocation / words < runs_at_once ? invocation / words : run_count;
    uint first_element = invocation % words * LANES;
    uint slots[SPAN];
    locate_elements(first_element, slots);

    for (uint turn = 0; turn < tiles; turn++) {
        for (uint run = invocation; run < run_count; run += gl_WorkGroupSize.x) {
            runs[run] = locate_run(run, corners[turn]);
        }
        share(corners[turn].x, chunks, held);
        barrier();
        if (turn + 1 < tiles) {
            load(corners[turn + 1].x, chunks, held);  // these are on their way while this tile is stored
        }
        for (uint run = first_run; run < run_count; run += runs_at_once) {
            store_word(runs[run], first_element, slots);
        }
        for (uint end = invocation; HAS_ENDS && end < run_count * 2 * LANES; end += gl_WorkGroupSize.x) {
            store_end(runs[end / (2 * LANES)], end % (2 * LANES));
        }
        barrier();
    }
}
