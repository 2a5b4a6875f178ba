#version 450
// Zeros in a run of bits that starts with a word. Each word has one invocation, so narrow elements cannot race.

#include "grid.glsl"

layout(binding = 0, std430) buffer Target { uint target_words[]; };

layout(push_constant) uniform Run {
    uint first_word;
    uint whole_words;
    uint last_bits;  // the run's share of the word after those; the rest of that word is not ours
};

void main() {
    uint number = group_number() * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
    if (number < whole_words) {
        target_words[first_word + number] = 0;
    } else if (number == whole_words && last_bits != 0) {
        target_words[first_word + number] &= ~0u << last_bits;
    }
}
