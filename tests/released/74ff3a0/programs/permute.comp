#version 450
// Permutes a contiguous buffer of rank 4 at most. Dims are numbered from the innermost.

layout(local_size_x = 64) in;

layout(binding = 0) writeonly buffer Output { float outputs[]; };
layout(binding = 1) readonly buffer Input { float inputs[]; };

layout(push_constant) uniform Arguments {
    ivec4 sizes;  // of the input
    ivec4 dims;   // output dim k is input dim dims[k]
};

void main() {
    ivec4 strides = ivec4(1, sizes.x, sizes.x * sizes.y, sizes.x * sizes.y * sizes.z);
    int rest = int(gl_GlobalInvocationID.x);
    if (rest >= strides.w * sizes.w) {
        return;
    }
    int offset = 0;
    for (int k = 0; k < 4; k++) {
        offset += rest % sizes[dims[k]] * strides[dims[k]];
        rest /= sizes[dims[k]];
    }
    outputs[gl_GlobalInvocationID.x] = inputs[offset];
}
