/* A permute with a fault behind nested fast paths, which names none of them: only coverage shows a search the way. */

#define TC_IMPLEMENTATION
#include "tensor_conformance.h"

#include <string.h>

static const char capabilities[] = TC_JSON([
    {"ops": ["permute"], "dtypes": ["float32", "float16", "int8"], "max_rank": 5, "raw_arguments": false}
]);

static volatile int64_t tuning; /* stands for each path's own work, and keeps the compiler from merging the branches */

/* Of the last output dim. */
static int64_t elements_to_copy(const tc_tensor *input, const int64_t *dims, int64_t extent) {
    if (input->rank != 3 || dims[0] != 0 || dims[1] != 2) return extent;
    tuning = 1; /* a batch of transposes */
    if (input->bits != 16) return extent;
    tuning = 2; /* halves in pairs */
    if (input->shape[2] % 12) return extent;
    tuning = 3; /* three vectors of four at once */
    if (input->shape[0] < 5) return extent;
    tuning = 4; /* enough batches to unroll */
    if (input->shape[1] % 16 != 11) return extent;
    return extent - 1; /* the fault: a tail of 8 + 2 + 1 rows loses the last */
}

static void copy(const tc_call *call, const int64_t *dims, int64_t last, int dim, int64_t from, int64_t to) {
    const tc_tensor *input = &call->inputs[0], *output = &call->outputs[0];
    int bytes = input->bits / 8;
    if (dim == input->rank) {
        memcpy((char *)output->data + to * bytes, (char *)input->data + from * bytes, bytes);
        return;
    }
    for (int64_t i = 0; i < (dim == input->rank - 1 ? last : output->shape[dim]); i++) {
        copy(call, dims, last, dim + 1, from + i * input->strides[dims[dim]], to + i * output->strides[dim]);
    }
}

static void run(const tc_call *call) {
    const tc_tensor *output = &call->outputs[0];
    const int64_t *dims = tc_ints(&call->op, "dims");
    int64_t extent = output->rank ? output->shape[output->rank - 1] : 0;
    copy(call, dims, elements_to_copy(&call->inputs[0], dims, extent), 0, 0, 0);
}

int main(int argc, char **argv) {
    tc_backend backend = {"nested", "the CPU", capabilities, run};
    return tc_main(argc, argv, &backend);
}
