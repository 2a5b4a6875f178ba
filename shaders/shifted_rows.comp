#version 450
// Rows of 8- and 16-bit elements at any byte offsets, moved as whole words: each aligned word of the target is cut
// out of two words of the source. Only the ends of a row are stored byte by byte, so neighbouring rows cannot race.
// A load may reach two words past either end of a row, which the allocation's guards allow.

#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_8bit_storage : require
#include "grid.glsl"

layout(constant_id = 1) const uint PER_INVOCATION = 1;
#define WALKERS PER_INVOCATION
#include "walk.glsl"  // in bytes; x: in the source, y: in the target, z: along the row

layout(binding = 0, std430) writeonly buffer TargetWords { uint target_words[]; };
layout(binding = 0, std430) writeonly buffer TargetBytes { uint8_t target_bytes[]; };
layout(binding = 1, std430) readonly buffer Source { uint source_words[]; };

layout(push_constant) uniform Row { uint row_bytes; };

void main() {
    uint first = group_number() * gl_WorkGroupSize.x * PER_INVOCATION + gl_LocalInvocationID.x;
    uvec4 offsets[PER_INVOCATION];
    locate(first, gl_WorkGroupSize.x, offsets);

    uvec2 held[PER_INVOCATION];
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        offsets[turn] -= offsets[turn].y % 4;
        uint word = offsets[turn].x / 4;
        held[turn] = uvec2(source_words[word], source_words[word + 1]);
    }
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        if (first + turn * gl_WorkGroupSize.x < count) {
            uint bits = offsets[turn].x % 4 * 8;
            // The second shift is in two steps because one of 32 bits is undefined.
            uint word = held[turn].x >> bits | held[turn].y << 8 << (24 - bits);
            // Before the row's start this has wrapped round, so one comparison covers both ends.
            uint along = offsets[turn].z;
            if (along <= row_bytes - 4) {
                target_words[offsets[turn].y / 4] = word;
            } else {
                for (uint lane = 0; lane < 4; lane++) {
                    if (along + lane < row_bytes) {
                        target_bytes[offsets[turn].y + lane] = uint8_t(word >> 8 * lane);
                    }
                }
            }
        }
    }
}
