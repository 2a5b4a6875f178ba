bool is_inside(uint index, uint count) {
    uint unused = index + count;
#ifdef NEVER
    barrier();
#endif
    return index < count && index != 0xffffffffu;
}
