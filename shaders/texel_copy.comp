#version 450
// The offset copy of offset_copy.comp, by whole texels: a target texel is cut out of two neighbouring source texels,
// and is read back only at the ends of a run. Lanes that are fetched from outside the box are never stored.
// A fetch outside the image would be undefined, so it takes the last texel instead.

#extension GL_EXT_control_flow_attributes : require
#include "element.glsl"
#include "divide.glsl"

layout(local_size_x_id = 0, local_size_y_id = 1, local_size_z_id = 2) in;
layout(constant_id = 3) const int PER_INVOCATION = 1;  // along y

layout(binding = 0, TEXEL_FORMAT) uniform uimage3D target_image;
layout(binding = 1) uniform usampler3D source_image;

// Positions are in the image. Along z the box has `depth` texels for each batch.
layout(push_constant) uniform Copy {
    ivec3 texels;
    int depth;
    ivec3 source_start;  // the texel that holds the element for lane 0 of the first target texel
    int source_depth;
    ivec3 target_start;
    int target_depth;
    ivec3 packed_axis;  // a unit vector
    int lane_shift;     // that element's lane
    uint depth_multiplier;
    uint depth_shift;
    int target_lane;  // of the first element of the run
    uint run;         // elements along the packed dim
    uvec3 source_last;
};

// A position before the image has wrapped round, so one comparison covers both ends.
uvec4 fetch(ivec3 position) {
    return texelFetch(source_image, ivec3(min(uvec3(position), source_last)), 0);
}

uvec4 shifted(uvec4 low, uvec4 high) {
    uvec4 by_two = lane_shift >= 2 ? uvec4(low.zw, high.xy) : low;
    uint next = lane_shift >= 2 ? high.z : high.x;
    return lane_shift % 2 == 1 ? uvec4(by_two.yzw, next) : by_two;
}

void main() {
    uvec3 size = gl_WorkGroupSize;  // a variable, because SPIRV-Tools 2022 folds swizzles of the constant wrongly
    ivec3 first = ivec3(gl_WorkGroupID * size * uvec3(1, PER_INVOCATION, 1) + gl_LocalInvocationID);
    // Groups are aligned in the target, so that two seldom write parts of one sector. Some start before the box.
    first.xy -= target_start.xy % ivec2(size.xy);
    if (any(greaterThanEqual(uvec2(first.xz), texels.xz))) {
        return;
    }
    int batch = int(divide(first.z, depth_multiplier, depth_shift));
    first.z -= batch * depth;
    ivec3 spacing = ivec3(0, size.y, 0);

    uvec4 low[PER_INVOCATION];
    uvec4 high[PER_INVOCATION];
    ivec3 from = source_start + first + ivec3(0, 0, batch * source_depth);
    [[unroll]] for (int turn = 0; turn < PER_INVOCATION; turn++) {
        low[turn] = fetch(from + turn * spacing);
    }
    if (lane_shift > 0) {
        [[unroll]] for (int turn = 0; turn < PER_INVOCATION; turn++) {
            high[turn] = fetch(from + turn * spacing + packed_axis);
        }
    }

    [[unroll]] for (int turn = 0; turn < PER_INVOCATION; turn++) {
        ivec3 texel = first + turn * spacing;
        if (uint(texel.y) < texels.y) {
            ivec3 place = target_start + texel + ivec3(0, 0, batch * target_depth);
            ivec3 along = texel * packed_axis;
            // A lane before the run has a number that wraps round, so one comparison covers both ends.
            uvec4 numbers = uvec4((along.x + along.y + along.z) * 4 - target_lane + ivec4(0, 1, 2, 3));
            bvec4 in_run = lessThan(numbers, uvec4(run));
            uvec4 lanes = shifted(low[turn], high[turn]);
            if (!all(in_run)) {
                lanes = mix(imageLoad(target_image, place), lanes, in_run);
            }
            imageStore(target_image, place, lanes);
        }
    }
}
