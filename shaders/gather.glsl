// The one index map behind every move: fills a box of the target, each element from one element of the source.
// Dims are numbered from the innermost. Index arithmetic wraps, so negative steps and strides need no care.
//
// Loops over dims are unrolled, and no branch comes before the store. Inside a loop or a branch, or after an early
// return, lavapipe reads each uniform once for every lane, which takes most of the time.
//
// The includer defines BOX_RANK, the most dims that its target can have.
// BLOCKS: a buffer's dims may be cut into any blocks, as by a format tag. NIBBLES: elements are 4 bits wide.

#extension GL_EXT_control_flow_attributes : require
#include "element.glsl"
#include "divide.glsl"
#include "grid.glsl"
#include "texel.glsl"
#ifdef NIBBLES
#include "nibble.glsl"
#endif

const int MAX_RANK = 8;
const int TEXTURE_RANK = 4;
const uint ORIGIN[MAX_RANK] = uint[](0, 0, 0, 0, 0, 0, 0, 0);

// A GPU does better with branches round the work that changes nothing.
layout(constant_id = 1) const bool SKIPS = false;

#define FOR_DIMS(dim, most, tensor) [[unroll]] for (uint dim = 0; dim < most; dim++) if (!SKIPS || dim < tensor.rank)

// A size, and how to divide by it. Dims past the rank have size 1.
struct Radix {
    uint size;
    uint multiplier;
    uint shift;
};

// In a buffer, index i adds `i / 4 * quad_stride + i % 4 * stride`, which covers blocked dims and plain ones.
struct Dim {
    Radix radix;
    uint stride;
    uint quad_stride;
};

struct Tensor {
    uint base;       // buffer: where element 0 lies in the allocation
    int packed_dim;  // texture
    int depth;       // texture: texels along C
    uint rank;
    Dim dims[MAX_RANK];
};

// One dim of the box. Its position i reads index `first + i * step` along some dim of the source.
struct Axis {
    Radix extent;
    uint target_start;
    uint first;
    uint step;
    uint source_stride;  // in C order, whatever the layout
    Radix period;        // after which indices outside the source repeat, or turn back
    uint source_size;
};

const uint WRAP = 0;
const uint FILL = 1;
const uint EDGE = 2;
const uint MIRROR = 3;

layout(binding = 2, std140) uniform Metadata {
    uvec4 fill;
    uint count;        // invocations with work
    uint origin;       // in C order: what source dims without an axis contribute
    uint outside;      // what an index outside the source gives
    uint listed_axis;  // its positions go through `indices` first
    Tensor source;
    Tensor target;  // a buffer's dims are in the order of its storage, fastest first
    Axis axes[MAX_RANK];  // in the order of the target's dims
};

layout(binding = 3, std430) readonly buffer Indices { uint indices[]; };

const uint SOURCE = 0;
const uint TARGET = 1;

#ifdef BLOCKS
const int MAX_BLOCKS = 12;  // in one tag

// Each whole block before an index adds `step` to what the dim's stride gives. Multiplier 0 ends a list.
struct Block {
    uint dim;
    uint step;
    uint multiplier;
    uint shift;
};

layout(binding = 4, std140) uniform Blocks { Block blocks[2][MAX_BLOCKS + 1]; };
#endif

// Takes the lowest digit off a number.
uint take_digit(inout uint number, Radix radix) {
    uint whole = number;
    number = divide(whole, radix.multiplier, radix.shift);
    return whole - number * radix.size;
}

uint dim_offset(uint index, Dim dim) {
    return index / 4 * dim.quad_stride + index % 4 * dim.stride;
}

uint block_offset(uint side, uint index[MAX_RANK]) {
    uint offset = 0;
#ifdef BLOCKS
    for (uint place = 0; blocks[side][place].multiplier != 0; place++) {
        Block block = blocks[side][place];
        uint along = 0;
        [[unroll]] for (uint dim = 0; dim < MAX_RANK; dim++) {
            along = dim == block.dim ? index[dim] : along;
        }
        offset += divide(along, block.multiplier, block.shift) * block.step;
    }
#endif
    return offset;
}

#ifdef SOURCE_TEXTURE
layout(binding = 1) uniform usampler3D source_image;

Element load(uint number) {
    ivec4 index;
    [[unroll]] for (uint dim = 0; dim < TEXTURE_RANK; dim++) {
        index[dim] = int(take_digit(number, source.dims[dim].radix));
    }
    ivec3 position = image_position(index / texel_span(source.packed_dim), source.depth);
    return texelFetch(source_image, position, 0)[index[source.packed_dim] % 4];
}
#else
layout(binding = 1, std430) readonly buffer Source { Stored source_data[]; };

Element load(uint number) {
    uint index[MAX_RANK] = ORIGIN;
    uint offset = source.base;
    FOR_DIMS(dim, MAX_RANK, source) {
        index[dim] = take_digit(number, source.dims[dim].radix);
        offset += dim_offset(index[dim], source.dims[dim]);
    }
    offset += block_offset(SOURCE, index);
#ifdef NIBBLES
    return source_data[offset / NIBBLES_A_WORD] >> nibble_shift(offset);  // the store drops the higher bits
#else
    return Element(source_data[offset]);
#endif
}
#endif

// The index inside the source that any other stands for.
uint folded(uint index, Axis axis) {
    uint nearest = uint(max(min(int(index), int(axis.source_size - 1)), 0));
    index = outside == EDGE ? nearest : index;
    uint sign_bits = uint(int(index) >> 31);  // with these, the quotient of a negative index is rounded down too
    uint periods = divide(index ^ sign_bits, axis.period.multiplier, axis.period.shift) ^ sign_bits;
    uint phase = index - periods * axis.period.size;
    return outside == MIRROR && periods % 2 == 1 ? axis.source_size - 1 - phase : phase;
}

// The element for a position in the box.
Element gather(uint position[BOX_RANK]) {
    uint listed = 0;
    if (!SKIPS || listed_axis < MAX_RANK) {
        [[unroll]] for (uint dim = 0; dim < BOX_RANK; dim++) {
            listed = dim == listed_axis ? position[dim] : listed;
        }
        listed = indices[listed];
    }
    uint number = origin;
    bool is_outside = false;
    FOR_DIMS(dim, BOX_RANK, target) {
        Axis axis = axes[dim];
        uint index = axis.first + (dim == listed_axis ? listed : position[dim]) * axis.step;
        is_outside = is_outside || index >= axis.source_size;
        number += folded(index, axis) * axis.source_stride;
    }
    bool is_filled = outside == FILL && is_outside;
    Element loaded = load(is_filled ? 0 : number);  // an empty source has a guard or a margin there
    Element constant = Element(fill);
    return is_filled ? constant : loaded;
}
