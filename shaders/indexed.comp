#version 450
// A strided copy in which an index tensor gives the position along one dim, of the source or of the target.

#extension GL_EXT_control_flow_attributes : require
#include "element.glsl"
#include "grid.glsl"
#ifdef NIBBLES
#include "nibble.glsl"
#endif
#include "store.glsl"

#define WALKERS 1
#include "walk.glsl"  // x: in the source, y: in the target, both without that dim; z: in the indices

layout(binding = 1, std430) readonly buffer Source { Stored source_data[]; };
// As words, so that one shader serves every index dtype.
layout(binding = 3, std430) readonly buffer Indices { uint index_words[]; };

layout(push_constant) uniform IndexedDim {
    uvec2 strides;  // along it, in the source and in the target; 0 on the side that is not indexed
    uint size;
    uint index_bytes;
    bool is_signed;
};

// A valid index is less than 2^31 from zero, so the low word of a 64-bit one says it all. Any other gives some place
// inside the dim.
uint load_index(uint slot) {
    uint byte = slot * index_bytes;
    uint spare_bits = 32 - 8 * min(index_bytes, 4);
    uint at_top = index_words[byte / 4] >> byte % 4 * 8 << spare_bits;
    int signed_index = int(at_top) >> spare_bits;
    return min(is_signed && signed_index < 0 ? size + signed_index : at_top >> spare_bits, size - 1);
}

void main() {
    uint number = group_number() * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
    uvec4 place[1];
    locate(number, 0, place);
    uvec2 slots = place[0].xy + load_index(place[0].z) * strides;
#ifdef NIBBLES
    Element element = source_data[slots.x / NIBBLES_A_WORD] >> nibble_shift(slots.x);
#else
    Element element = Element(source_data[slots.x]);
#endif
    if (number < count) {
        store(slots.y, element);
    }
}
