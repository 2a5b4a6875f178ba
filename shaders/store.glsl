// The target as a buffer. It comes after element.glsl, and after nibble.glsl where NIBBLES is defined.

#ifdef NIBBLES
layout(binding = 0, std430) buffer Target { uint target_words[]; };

// Other invocations have the word's other nibbles. Each of these two steps leaves those as they are.
void store(uint slot, uint bits) {
    atomicAnd(target_words[slot / NIBBLES_A_WORD], ~(NIBBLE_MASK << nibble_shift(slot)));
    atomicOr(target_words[slot / NIBBLES_A_WORD], (bits & NIBBLE_MASK) << nibble_shift(slot));
}
#else
layout(binding = 0, std430) writeonly buffer Target { Stored target_data[]; };

void store(uint slot, Element element) {
    target_data[slot] = Stored(element);
}
#endif
