// 64-bit unsigned integers as two words, the low one first. Not every device has them as a type.

#define Wide uvec2

// These two take any amount, although a shift of a word by 32 or more is undefined.
Wide shift_left(Wide value, uint amount) {
    if (amount < 32) {
        return Wide(value.x << amount, value.y << amount | value.x >> 1 >> (31 - amount));
    }
    return amount < 64 ? Wide(0, value.x << (amount - 32)) : Wide(0);
}

Wide shift_right(Wide value, uint amount) {
    if (amount < 32) {
        return Wide(value.x >> amount | value.y << 1 << (31 - amount), value.y >> amount);
    }
    return amount < 64 ? Wide(value.y >> (amount - 32), 0) : Wide(0);
}
