// Four neighbouring elements of WIDTH bytes as one wide access, and the transpose of four of those in registers.

#if WIDTH == 1
#define Stored uint

uvec4 unpack(Stored quad) {
    return uvec4(quad) >> uvec4(0, 8, 16, 24) & 0xffu;
}

Stored pack(uvec4 lanes) {
    return lanes.x | lanes.y << 8 | lanes.z << 16 | lanes.w << 24;
}
#elif WIDTH == 2
#define Stored uvec2

uvec4 unpack(Stored quad) {
    return quad.xxyy >> uvec4(0, 16, 0, 16) & 0xffffu;
}

Stored pack(uvec4 lanes) {
    return lanes.xz | lanes.yw << 16;
}
#endif

#define Element Stored

Element column(Element rows[4], uint lane) {
    return pack(uvec4(unpack(rows[0])[lane], unpack(rows[1])[lane], unpack(rows[2])[lane], unpack(rows[3])[lane]));
}
