// Copies between views, each with one memory fault that a macro switches on.

#include <stdint.h>
#include <string.h>

// The type that counts an offset, and whether it counts bytes rather than elements.
#ifndef READ_OFFSET
#define READ_OFFSET int64_t
#endif
#ifndef WRITE_OFFSET
#define WRITE_OFFSET int64_t
#endif
#ifndef IN_BYTES
#define IN_BYTES 0
#endif

void copy_view(const char *from, char *to, int64_t rank, int64_t width, const int64_t *shape, const int64_t *from_view,
               const int64_t *to_view) {
    int64_t count = 1, unit = IN_BYTES ? 1 : width;
    for (int64_t dim = 0; dim < rank; dim++) count *= shape[dim];
    for (int64_t flat = 0; flat < count; flat++) {
        int64_t source = from_view[rank], target = to_view[rank], rest = flat;  // the base offset follows the strides
        for (int64_t dim = rank - 1; dim >= 0; rest /= shape[dim--]) {
            source += rest % shape[dim] * from_view[dim];
            target += rest % shape[dim] * to_view[dim];
        }
        READ_OFFSET read = source * (width / unit);
        WRITE_OFFSET write = target * (width / unit);
        memcpy(to + (int64_t)write * unit, from + (int64_t)read * unit, width);
    }
}

// Loads whole vectors and stores only what belongs, so that every value and every guard comes out right.
void copy_vectors(const char *from, char *to, int64_t count) {
    enum { VECTOR = 16 };
    for (int64_t start = 0; start < count; start += VECTOR) {
        volatile char vector[VECTOR];
        for (int lane = 0; lane < VECTOR; lane++) vector[lane] = from[start + lane];
        for (int lane = 0; lane < VECTOR && start + lane < count; lane++) to[start + lane] = vector[lane];
    }
}

void peek(const volatile char *address) { (void)*address; }
