#version 450
// Any op into a buffer, strided, blocked or tagged tensor: one invocation an element, in the target's dim order.

#include "gather.glsl"

#ifdef NIBBLES
layout(binding = 0, std430) buffer Target { uint target_words[]; };

// Other invocations have the word's other nibbles. Each of these two steps leaves those as they are.
void store_nibble(uint slot, uint bits) {
    atomicAnd(target_words[slot / NIBBLES_A_WORD], ~(NIBBLE_MASK << nibble_shift(slot)));
    atomicOr(target_words[slot / NIBBLES_A_WORD], (bits & NIBBLE_MASK) << nibble_shift(slot));
}
#else
layout(binding = 0, std430) writeonly buffer Target { Stored target_data[]; };
#endif

void main() {
    uint rest = group_number() * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
    if (rest >= count) {
        return;
    }
    uint position[MAX_RANK];
    uint offset = target.base;
    for (uint place = 0; target.dims[place].size != 0; place++) {
        uint dim = target.dim_order[place / 4][place % 4];
        position[dim] = rest % axes[dim].extent;
        rest /= axes[dim].extent;
        offset += buffer_offset(axes[dim].target_start + position[dim], target.dims[dim]);
    }
#ifdef NIBBLES
    store_nibble(offset, gather(position));
#else
    target_data[offset] = Stored(gather(position));
#endif
}
