#version 450
// A plain copy, 16 bytes an access. It is also the yardstick that benchmarks measure every other kernel against.

#extension GL_EXT_control_flow_attributes : require
#include "grid.glsl"

layout(constant_id = 1) const uint PER_INVOCATION = 1;

layout(binding = 0, std430) writeonly buffer Target { uvec4 target_data[]; };
layout(binding = 1, std430) readonly buffer Source { uvec4 source_data[]; };

layout(push_constant) uniform Copy {
    uint source_base;
    uint target_base;
    uint count;
};

void main() {
    uint first = group_number() * gl_WorkGroupSize.x * PER_INVOCATION + gl_LocalInvocationID.x;
    // Every load is issued before the first store, so that their latencies overlap.
    uvec4 held[PER_INVOCATION];
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        held[turn] = source_data[source_base + min(first + turn * gl_WorkGroupSize.x, count - 1)];
    }
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        uint number = first + turn * gl_WorkGroupSize.x;
        if (number < count) {
            target_data[target_base + number] = held[turn];
        }
    }
}
