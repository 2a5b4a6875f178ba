#version 450
// Any op into a texture: one invocation for each texel that the box touches. Lanes outside the box are kept.

#define BOX_RANK TEXTURE_RANK
#include "gather.glsl"

layout(binding = 0, TEXEL_FORMAT) uniform uimage3D target_image;

void main() {
    uint number = group_number() * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
    uint rest = number;  // past the end it wraps round, so spare invocations read inside the box too
    uvec4 span = uvec4(texel_span(target.packed_dim));
    uvec4 first_position;
    uvec4 last_position;
    ivec4 texel;
    [[unroll]] for (uint dim = 0; dim < TEXTURE_RANK; dim++) {
        uint start = axes[dim].target_start;
        uint first = start / span[dim];
        uint texels = (start + axes[dim].extent.size - 1) / span[dim] - first + 1;
        uint along = first + rest % texels;
        rest /= texels;
        texel[dim] = int(along);
        first_position[dim] = along * span[dim] - start;
        last_position[dim] = axes[dim].extent.size - 1;
    }

    uvec4 lanes;
    bvec4 in_box;
    [[unroll]] for (uint lane = 0; lane < 4; lane++) {
        // A lane before the box has a position that wrapped round, so one comparison covers both ends.
        uvec4 position = first_position + lane * (span / 4);
        uvec4 inside = min(position, last_position);
        in_box[lane] = inside == position;
        lanes[lane] = gather(uint[](inside.x, inside.y, inside.z, inside.w));
    }
    if (number < count) {
        ivec3 place = image_position(texel, target.depth);
        imageStore(target_image, place, mix(imageLoad(target_image, place), lanes, in_box));
    }
}
