#version 450
// A strided copy from one IEEE-style float format to a different one, rounding to nearest even. WIDTH is the target's.
//
// All of it is integer arithmetic: Vulkan lets a driver flush subnormals and choose how its own conversions round.

#extension GL_EXT_control_flow_attributes : require
#include "element.glsl"
#include "grid.glsl"
#include "store.glsl"
#include "wide.glsl"

#define WALKERS 1
#include "walk.glsl"  // x: in the source, y: in the target

// As words, so that one shader serves every source width.
layout(binding = 1, std430) readonly buffer Source { uint source_words[]; };

struct Format {
    uint exponent_bits;
    uint fraction_bits;
};

layout(push_constant) uniform Formats {
    Format from;
    Format to;
};

const Wide TOP_BIT = Wide(0, 0x80000000u);

// That of infinities and NaNs. Half of it, rounded down, is the bias.
int top_exponent(Format format) {
    return (1 << format.exponent_bits) - 1;
}

// An element with its sign in the top bit. The word after a narrower one is in range, if only as a guard.
Wide load(uint slot) {
    uint bits = 1 + from.exponent_bits + from.fraction_bits;
    uint byte = slot * (bits / 8);
    return shift_left(Wide(source_words[byte / 4] >> byte % 4 * 8, source_words[byte / 4 + 1]), 64 - bits);
}

// Without its lowest `dropped` bits, rounded to nearest even.
Wide rounded(Wide significand, uint dropped) {
    Wide kept = shift_right(significand, dropped);
    Wide rest = shift_left(significand, 64 - dropped);  // past 64 the amount wraps round, which leaves 0
    bool goes_up = rest == TOP_BIT ? kept.x % 2 == 1 : rest.y >= TOP_BIT.y;
    return kept + Wide(goes_up, 0);  // only targets of one word ever round, so nothing carries into the other
}

// From a source magnitude in the top bits to a target magnitude in the low bits.
Wide converted(Wide magnitude) {
    int exponent = int(magnitude.y >> (32 - from.exponent_bits));
    Wide fraction = shift_left(magnitude, from.exponent_bits);
    Wide infinity = shift_left(Wide(top_exponent(to), 0), to.fraction_bits);
    if (exponent == top_exponent(from)) {
        return infinity | shift_left(Wide(fraction != Wide(0), 0), to.fraction_bits - 1);  // a NaN comes out quiet
    }
    if (magnitude == Wide(0)) {
        return Wide(0);
    }

    // The leading one goes to the top bit, for a subnormal too.
    Wide significand = shift_right(fraction, 1);
    if (exponent == 0) {
        uint zeros = 31 - findMSB(significand.y);  // too few for some of float64, which become 0 all the same
        significand = shift_left(significand, zeros);
        exponent = 1 - int(zeros);
    }
    exponent += top_exponent(to) / 2 - top_exponent(from) / 2;
    if (exponent >= top_exponent(to)) {
        return infinity;
    }

    // The leading one adds 1 to the exponent field. A carry out of the fraction adds another, up to infinity.
    int field = max(exponent, 1);
    Wide kept = rounded(significand | TOP_BIT, 63 - to.fraction_bits + (field - exponent));
    return shift_left(Wide(field - 1, 0), to.fraction_bits) + kept;
}

void main() {
    uint number = group_number() * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
    uvec4 place[1];
    locate(number, 0, place);
    Wide element = load(place[0].x);
    Wide sign_bit = shift_right(element & TOP_BIT, 64 - 8 * WIDTH);
    Wide result = sign_bit | converted(shift_left(element, 1));
    if (number < count) {
        store(place[0].y, Element(result));
    }
}
