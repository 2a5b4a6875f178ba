#version 450
// Rows at any byte offsets, moved 16 bytes at a time: each aligned chunk of the target is cut out of five words of the
// source. The ends of a row are stored by words and bytes, so neighbouring rows cannot race. A load may reach 32
// bytes past either end of a row, which the allocation's guards allow.

#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_8bit_storage : require
#include "grid.glsl"

#define WALKERS 1
#include "walk.glsl"  // in bytes; x: in the source, y: in the target, z: along the row

layout(binding = 0, std430) writeonly buffer TargetChunks { uvec4 target_chunks[]; };
layout(binding = 0, std430) writeonly buffer TargetWords { uint target_words[]; };
layout(binding = 0, std430) writeonly buffer TargetBytes { uint8_t target_bytes[]; };
layout(binding = 1, std430) readonly buffer Source { uint source_words[]; };

layout(push_constant) uniform Row { uint row_bytes; };

// Before the row's start, `along` has wrapped round, so one comparison covers both ends.
bool is_in_row(uint along, uint bytes) {
    return along <= row_bytes - bytes;
}

uvec4 load_chunk(uint offset) {
    uint word = offset / 4;
    uint bits = offset % 4 * 8;
    uvec4 low = uvec4(source_words[word], source_words[word + 1], source_words[word + 2], source_words[word + 3]);
    uvec4 high = uvec4(low.yzw, source_words[word + 4]);
    // The second shift is in two steps because one of 32 bits is undefined.
    return low >> bits | high << 8 << (24 - bits);
}

void store_word(uint offset, uint along, uint word) {
    if (is_in_row(along, 4)) {
        target_words[offset / 4] = word;
    } else {
        [[unroll]] for (uint lane = 0; lane < 4; lane++) {
            if (is_in_row(along + lane, 1)) {
                target_bytes[offset + lane] = uint8_t(word >> 8 * lane);
            }
        }
    }
}

void main() {
    uint number = group_number() * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
    if (number >= count) {
        return;
    }
    uvec4 place[1];
    locate(number, 0, place);
    uvec3 aligned = place[0].xyz - place[0].y % 16;
    uvec4 chunk = load_chunk(aligned.x);
    if (is_in_row(aligned.z, 16)) {
        target_chunks[aligned.y / 16] = chunk;
    } else {
        [[unroll]] for (uint word = 0; word < 4; word++) {
            store_word(aligned.y + 4 * word, aligned.z + 4 * word, chunk[word]);
        }
    }
}
