/* Two NEON kernels for 64-bit Arm. docs/targets.md has the commands that build and test them. */

#define TC_IMPLEMENTATION
#include "tensor_conformance.h"

#include <arm_neon.h>
#include <string.h>

static const char capabilities[] = TC_JSON([
    {"ops": ["permute"], "dtypes": ["float32", "int32"], "min_rank": 2, "max_rank": 2,
     "raw_arguments": false},
    {"ops": ["flip"], "dtypes": ["int8", "uint8"], "min_rank": 1, "max_rank": 2,
     "raw_arguments": false}
]);

static void transpose_tile(const uint32_t *source, int64_t source_pitch, uint32_t *destination, int64_t pitch) {
    uint32x4x2_t top = vtrnq_u32(vld1q_u32(source), vld1q_u32(source + source_pitch));
    uint32x4x2_t bottom = vtrnq_u32(vld1q_u32(source + 2 * source_pitch), vld1q_u32(source + 3 * source_pitch));
    for (int odd = 0; odd < 2; odd++) {
        uint32x4_t upper = top.val[odd], lower = bottom.val[odd];
        vst1q_u32(destination + odd * pitch, vcombine_u32(vget_low_u32(upper), vget_low_u32(lower)));
        vst1q_u32(destination + (odd + 2) * pitch, vcombine_u32(vget_high_u32(upper), vget_high_u32(lower)));
    }
}

static void transpose(const uint32_t *source, uint32_t *destination, int64_t rows, int64_t columns) {
    int64_t tiled_rows = rows / 4 * 4, tiled_columns = columns / 4 * 4;
    for (int64_t y = 0; y < tiled_rows; y += 4) {
        for (int64_t x = 0; x < tiled_columns; x += 4) {
            transpose_tile(source + y * columns + x, columns, destination + x * rows + y, rows);
        }
    }
    for (int64_t y = 0; y < rows; y++) {
        for (int64_t x = y < tiled_rows ? tiled_columns : 0; x < columns; x++) {
            destination[x * rows + y] = source[y * columns + x];
        }
    }
    tc_reached(tiled_rows && tiled_columns ? "4x4 tiles" : "no whole tile");
}

static void reverse_row(const uint8_t *source, uint8_t *destination, int64_t width) {
    int64_t x = 0;
    for (; width - x >= 16; x += 16) {
        uint8x16_t halves = vrev64q_u8(vld1q_u8(source + width - x - 16));
        vst1q_u8(destination + x, vextq_u8(halves, halves, 8));
    }
    if (width - x >= 8) {
#ifdef TAIL_BUG
        const uint8_t *half = source; /* right only where this half vector is all that is left */
#else
        const uint8_t *half = source + width - x - 8;
#endif
        vst1_u8(destination + x, vrev64_u8(vld1_u8(half)));
        x += 8;
    }
    for (; x < width; x++) destination[x] = source[width - 1 - x];
}

static void flip(const tc_argument *dims, const tc_tensor *input, uint8_t *destination) {
    int last = input->rank - 1, flips_rows = 0, flips_columns = 0;
    int64_t rows = last ? input->shape[0] : 1, width = input->shape[last];
    for (int i = 0; i < dims->count; i++) {
        flips_columns |= dims->values[i] == last;
        flips_rows |= dims->values[i] != last;
    }
    for (int64_t y = 0; y < rows; y++, destination += width) {
        const uint8_t *row = (const uint8_t *)input->data + (flips_rows ? rows - 1 - y : y) * width;
        if (flips_columns) reverse_row(row, destination, width);
        else memcpy(destination, row, width);
    }
}

static void run(const tc_call *call) {
    const tc_tensor *input = &call->inputs[0], *output = &call->outputs[0];
    if (strcmp(call->op.name, "flip") == 0) {
        flip(tc_arg(&call->op, "dims"), input, (uint8_t *)output->data);
    } else if (tc_ints(&call->op, "dims")[0] == 1) {
        transpose((const uint32_t *)input->data, (uint32_t *)output->data, input->shape[0], input->shape[1]);
    } else {
        memcpy(output->data, input->data, input->size);
    }
}

int main(int argc, char **argv) {
    tc_backend backend = {"neon", "AArch64", capabilities, run};
    return tc_main(argc, argv, &backend);
}
