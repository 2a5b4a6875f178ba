#version 450
// A strided copy in the target's order, for moves whose reads then fall in long runs too.

#extension GL_EXT_control_flow_attributes : require
#include "element.glsl"
#include "grid.glsl"

layout(constant_id = 1) const uint PER_INVOCATION = 1;
#define WALKERS PER_INVOCATION
#include "walk.glsl"  // x: in the source, y: in the target

layout(binding = 0, std430) writeonly buffer Target { Stored target_data[]; };
layout(binding = 1, std430) readonly buffer Source { Stored source_data[]; };

void main() {
    uint first = group_number() * gl_WorkGroupSize.x * PER_INVOCATION + gl_LocalInvocationID.x;
    uvec4 offsets[PER_INVOCATION];
    locate(first, gl_WorkGroupSize.x, offsets);

    // Every load is issued before the first store, so that their latencies overlap.
    Element held[PER_INVOCATION];
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        held[turn] = Element(source_data[offsets[turn].x]);
    }
    [[unroll]] for (uint turn = 0; turn < PER_INVOCATION; turn++) {
        if (first + turn * gl_WorkGroupSize.x < count) {
            target_data[offsets[turn].y] = Stored(held[turn]);
        }
    }
}
