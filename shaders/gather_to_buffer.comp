#version 450
// Any op into a buffer, strided, blocked or tagged tensor: one invocation an element, in the target's dim order.

#define BOX_RANK MAX_RANK
#include "gather.glsl"
#include "store.glsl"

void main() {
    uint number = group_number() * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
    uint rest = number;  // past the end it wraps round, so spare invocations read inside the box too
    uint position[MAX_RANK] = ORIGIN;
    uint index[MAX_RANK] = ORIGIN;
    uint offset = target.base;
    FOR_DIMS(dim, MAX_RANK, target) {
        position[dim] = take_digit(rest, axes[dim].extent);
        index[dim] = axes[dim].target_start + position[dim];
        offset += dim_offset(index[dim], target.dims[dim]);
    }
    offset += block_offset(TARGET, index);
    Element element = gather(position);
    if (number < count) {
        store(offset, element);
    }
}
