// From a running number to offsets, without a division instruction. The number is read as mixed-radix digits, one
// for each merged dim, and up to four offsets are linear in those digits.
//
// With q[0] the number and q[k] = q[k-1] / extent[k-1], digit k is q[k] - q[k+1] * extent[k]. So an offset is a sum
// of q[k] * step[k], where the host has folded the extents into the steps, and no remainder is ever needed.
//
// The includer defines WALKERS: how many numbers an invocation locates at once.

#include "divide.glsl"

const int MAX_DIGITS = 8;

struct Digit {
    uvec4 step;
    uint multiplier;  // these two divide by the extent of the digit before
    uint shift;
};

// The same for numbers within a tile, which are so small that a multiplication alone divides them.
struct SmallDigit {
    uvec4 step;
    uint multiplier;
};

layout(binding = 2, std140) uniform Walk {
    uvec4 base;
    uint count;
    // Zeros end the list. With a length for a loop bound, Mesa 22 would compile the shader again for every dispatch.
    Digit digits[MAX_DIGITS + 1];
};

// Numbers `first`, `first + spacing` and so on. Those past the end are taken as the last, so that they can be read.
void locate(uint first, uint spacing, out uvec4 offsets[WALKERS]) {
    uint quotients[WALKERS];
    [[unroll]] for (uint turn = 0; turn < WALKERS; turn++) {
        quotients[turn] = min(first + turn * spacing, count - 1);
        offsets[turn] = base + quotients[turn] * digits[0].step;
    }
    for (uint place = 1; digits[place].shift != 0; place++) {
        Digit digit = digits[place];
        [[unroll]] for (uint turn = 0; turn < WALKERS; turn++) {
            quotients[turn] = divide(quotients[turn], digit.multiplier, digit.shift);
            offsets[turn] += quotients[turn] * digit.step;
        }
    }
}
