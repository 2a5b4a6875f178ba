// The one index map behind every op: fills a box of the target, each element from one element of the source.
// Dims are numbered from the innermost. Index arithmetic wraps, so negative steps need no care.

#include "element.glsl"
#include "grid.glsl"
#include "texel.glsl"

const int MAX_RANK = 8;

struct Tensor {
    uint rank;
    uint base;                    // buffer: where element 0 lies in the allocation
    int packed_dim;               // texture
    int depth;                    // texture: texels along C
    uint sizes[MAX_RANK];
    uint dim_order[MAX_RANK];     // fastest first
    uint strides[MAX_RANK];       // buffer: from an index to the next, within a block of four
    uint quad_strides[MAX_RANK];  // buffer: from a block of four to the next
};

// One dim of the box. Its position i reads index `first + i * step` along some dim of the source.
struct Axis {
    uint extent;
    uint target_start;
    uint first;
    uint step;
    uint source_size;
    uint source_stride;  // in C order, whatever the layout
};

layout(binding = 2, std430) readonly buffer Metadata {
    uvec2 fill;
    uint count;        // invocations with work
    uint origin;       // in C order: what source dims without an axis contribute
    bool pads;         // indices outside the source give `fill`; otherwise they wrap round
    uint listed_axis;  // its positions go through `indices` first
    Tensor source;
    Tensor target;
    Axis axes[MAX_RANK];
    uint indices[];
};

uint buffer_offset(uint index, uint stride, uint quad_stride) {
    return index / 4 * quad_stride + index % 4 * stride;
}

#ifdef SOURCE_TEXTURE
layout(binding = 1) uniform usampler3D source_image;

Element load(uint number) {
    ivec4 index = ivec4(0);
    for (uint dim = 0; dim < source.rank; dim++) {
        index[dim] = int(number % source.sizes[dim]);
        number /= source.sizes[dim];
    }
    ivec3 position = image_position(index / texel_span(source.packed_dim), source.depth);
    return texelFetch(source_image, position, 0)[index[source.packed_dim] % 4];
}
#else
layout(binding = 1, std430) readonly buffer Source { Stored source_data[]; };

Element load(uint number) {
    uint offset = source.base;
    for (uint dim = 0; dim < source.rank; dim++) {
        offset += buffer_offset(number % source.sizes[dim], source.strides[dim], source.quad_strides[dim]);
        number /= source.sizes[dim];
    }
    return Element(source_data[offset]);
}
#endif

// The element for a position in the box.
Element gather(uint position[MAX_RANK]) {
    uint number = origin;
    for (uint dim = 0; dim < target.rank; dim++) {
        Axis axis = axes[dim];
        uint picked = dim == listed_axis ? indices[position[dim]] : position[dim];
        uint index = axis.first + picked * axis.step;
        if (pads && index >= axis.source_size) {
            return Element(fill);
        }
        number += index % axis.source_size * axis.source_stride;
    }
    return load(number);
}
