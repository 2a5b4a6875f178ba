// Division by multiplication (Granlund and Montgomery, 1994). GPUs have no instruction for integer division.

uint high_product(uint a, uint b) {
    uint high, low;
    umulExtended(a, b, high, low);
    return high;
}

// Exact for numbers under 2^31.
uint divide(uint number, uint multiplier, uint shift) {
    return (high_product(number, multiplier) + number) >> shift;
}
