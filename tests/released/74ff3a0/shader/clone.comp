#version 450

layout(local_size_x = 1) in;
layout(binding = 0) writeonly buffer Output { uint outputs[]; };
layout(binding = 1) readonly buffer Input { uint inputs[]; };

void main() {
    uint index = gl_GlobalInvocationID[0];
    outputs[index] = 0u;
    outputs[index] = inputs[index];
}
