#version 450
#include "guard.glsl"

layout(local_size_x = 16) in;
layout(binding = 0) writeonly buffer Output { uint outputs[]; };
layout(binding = 1) readonly buffer Input { uint inputs[]; };
layout(push_constant) uniform Arguments { uint count; };

void main() {
    uint index = gl_GlobalInvocationID[0];
    if (is_inside(index, count)) {
        outputs[index] = inputs[index];
    }
}
