// Reverses each row of a contiguous matrix of 32-bit elements.

#include <stddef.h>
#include <stdint.h>

enum { LANES = 4 };

void flip_rows(const uint32_t *source, uint32_t *destination, size_t rows, size_t width) {
    for (size_t row = 0; row < rows; row++, source += width, destination += width) {
#ifdef WHOLE_VECTORS
        // The bug: the last vector of a row is stored whole. The next row repairs the damage, so every value comes
        // out right, but the last row writes past the end of the tensor.
        size_t end = (width + LANES - 1) / LANES * LANES;
#else
        size_t end = width;
#endif
        for (size_t x = 0; x < end; x++) {
            destination[x] = x < width ? source[width - 1 - x] : 0;
        }
    }
}
