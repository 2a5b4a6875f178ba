/* A float32 permute that costs next to nothing, as a C program. */

#define TC_IMPLEMENTATION
#include "tensor_conformance.h"

static const char capabilities[] =
    TC_JSON([{"ops": ["permute"], "dtypes": ["float32"], "layouts": [{"kind": "buffer"}, "strided"], "raw_arguments": false}]);

static void permute(const tc_call *call, const int64_t *dims, int dim, const uint32_t *from, uint32_t *to) {
    const tc_tensor *input = call->inputs, *output = call->outputs;
    if (dim == output->rank) {
        *to = *from;
        return;
    }
    const int64_t count = output->shape[dim], read = input->strides[dims[dim]], written = output->strides[dim];
    if (dim == output->rank - 1)
        for (int64_t i = 0; i < count; i++) to[i * written] = from[i * read];
    else
        for (int64_t i = 0; i < count; i++) permute(call, dims, dim + 1, from + i * read, to + i * written);
}

static void run(const tc_call *call) {
    const uint32_t *from = (const uint32_t *)call->inputs->data + call->inputs->offset;
    permute(call, tc_ints(&call->op, "dims"), 0, from, (uint32_t *)call->outputs->data + call->outputs->offset);
}

int main(int argc, char **argv) {
    tc_backend backend = {"free", "the CPU", capabilities, run};
    return tc_main(argc, argv, &backend);
}
