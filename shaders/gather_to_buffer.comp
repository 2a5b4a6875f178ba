#version 450
// Any op into a buffer, strided or blocked tensor: one invocation an element, in the target's dim order.

#include "gather.glsl"

layout(binding = 0, std430) writeonly buffer Target { Stored target_data[]; };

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
    target_data[offset] = Stored(gather(position));
}
