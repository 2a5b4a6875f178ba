// Where elements lie in a texture. Indices and sizes are (W, H, C, N). A texel holds four neighbours along the
// packed dim, and batches are stacked along z, each padded to whole texels by itself.

// 4 along the packed dim, 1 along the others.
ivec4 texel_span(int packed_dim) {
    return mix(ivec4(1), ivec4(4), equal(ivec4(0, 1, 2, 3), ivec4(packed_dim)));
}

// `texel` counts texels along each dim, and `depth` is the number of texels along C.
ivec3 image_position(ivec4 texel, int depth) {
    return ivec3(texel.xy, texel.w * depth + texel.z);
}
