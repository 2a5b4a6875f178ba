// The one index map behind every op: fills a box of the target, each element from one element of the source.
// Dims are numbered from the innermost. Index arithmetic wraps, so negative steps and strides need no care.
//
// BLOCKS: a buffer's dims may be cut into any blocks, as by a format tag. NIBBLES: elements are 4 bits wide.

#include "element.glsl"
#include "grid.glsl"
#include "texel.glsl"
#ifdef NIBBLES
#include "nibble.glsl"
#endif

const int MAX_RANK = 8;

// In a buffer, index i adds `i / 4 * quad_stride + i % 4 * stride`, which covers blocked dims and plain ones.
struct Dim {
    uint size;
    uint stride;
    uint quad_stride;
    uint first_block;  // in `blocks`
};

struct Tensor {
    uint base;       // buffer: where element 0 lies in the allocation
    int packed_dim;  // texture
    int depth;       // texture: texels along C
    uvec4 dim_order[MAX_RANK / 4];  // fastest first
    // Size 0 ends the list. With a rank for a loop bound, Mesa 22 would compile the shader again for every dispatch.
    Dim dims[MAX_RANK + 1];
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

layout(binding = 2, std140) uniform Metadata {
    uvec4 fill;
    uint count;        // invocations with work
    uint origin;       // in C order: what source dims without an axis contribute
    bool pads;         // indices outside the source give `fill`; otherwise they wrap round
    uint listed_axis;  // its positions go through `indices` first
    Tensor source;
    Tensor target;
    Axis axes[MAX_RANK];
};

layout(binding = 3, std430) readonly buffer Indices { uint indices[]; };

#ifdef BLOCKS
const int MAX_BLOCKS = 12;  // in one tag

struct Block {
    uint size;
    uint stride;
};

// For both tensors, a list for each dim, the fastest block first. Size 0 ends a list.
layout(binding = 4, std140) uniform Blocks { Block blocks[2 * (MAX_BLOCKS + MAX_RANK)]; };
#endif

uint buffer_offset(uint index, Dim dim) {
    uint in_blocks = 0;
#ifdef BLOCKS
    for (uint place = dim.first_block; blocks[place].size != 0; place++) {
        in_blocks += index % blocks[place].size * blocks[place].stride;
        index /= blocks[place].size;
    }
#endif
    return in_blocks + index / 4 * dim.quad_stride + index % 4 * dim.stride;
}

#ifdef SOURCE_TEXTURE
layout(binding = 1) uniform usampler3D source_image;

Element load(uint number) {
    ivec4 index = ivec4(0);
    for (uint dim = 0; source.dims[dim].size != 0; dim++) {
        index[dim] = int(number % source.dims[dim].size);
        number /= source.dims[dim].size;
    }
    ivec3 position = image_position(index / texel_span(source.packed_dim), source.depth);
    return texelFetch(source_image, position, 0)[index[source.packed_dim] % 4];
}
#else
layout(binding = 1, std430) readonly buffer Source { Stored source_data[]; };

Element load(uint number) {
    uint offset = source.base;
    for (uint dim = 0; source.dims[dim].size != 0; dim++) {
        offset += buffer_offset(number % source.dims[dim].size, source.dims[dim]);
        number /= source.dims[dim].size;
    }
#ifdef NIBBLES
    return source_data[offset / NIBBLES_A_WORD] >> nibble_shift(offset);  // the store drops the higher bits
#else
    return Element(source_data[offset]);
#endif
}
#endif

// The element for a position in the box.
Element gather(uint position[MAX_RANK]) {
    uint number = origin;
    for (uint dim = 0; target.dims[dim].size != 0; dim++) {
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
