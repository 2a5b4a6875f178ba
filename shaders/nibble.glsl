// 4-bit elements, eight to a word, the first in the lowest bits. They need no 8-bit storage.

const uint NIBBLES_A_WORD = 8;
const uint NIBBLE_MASK = 0xfu;

uint nibble_shift(uint slot) {
    return slot % NIBBLES_A_WORD * 4;
}
