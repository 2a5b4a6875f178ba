#version 450
// Only copies the texels of a float image, to show what the driver itself does to their values. With WIDTH, in bytes
// a lane, the target is another such image.

layout(local_size_x = 16) in;

layout(binding = 1) uniform sampler3D source_image;
#if !defined(WIDTH)
layout(binding = 0, std430) writeonly buffer Target { vec4 target_data[]; };
#elif WIDTH == 2
layout(binding = 0, rgba16f) writeonly uniform image3D target_image;
#else
layout(binding = 0, rgba32f) writeonly uniform image3D target_image;
#endif

void main() {
    ivec3 place = ivec3(gl_GlobalInvocationID);
    vec4 texel = texelFetch(source_image, place, 0);
#ifdef WIDTH
    imageStore(target_image, place, texel);
#else
    target_data[place.y * gl_NumWorkGroups.x * gl_WorkGroupSize.x + place.x] = texel;
#endif
}
