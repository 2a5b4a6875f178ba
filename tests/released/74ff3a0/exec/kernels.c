/* Uses all that the manual shows of the header. The kernels are for vectors. */

#define TC_IMPLEMENTATION
#include "tensor_conformance.h"

#include <string.h>

static const char capabilities[] = TC_JSON([
    {"ops": ["slice", "take", "pad"], "dtypes": ["float32"], "min_rank": 1, "max_rank": 1, "raw_arguments": false,
     "negative_steps": false, "index_dtypes": ["int32"], "layouts": [{"kind": "buffer", "packed": "width"}],
     "overread": 0},
    {"ops": ["convert"], "dtypes": ["int16", "float32"], "min_rank": 1, "max_rank": 1}
]);

static int is(const char *text, const char *other) { return !strcmp(text, other); }

static char *element(const tc_tensor *tensor, int64_t index) {
    return (char *)tensor->data + (tensor->offset + index * tensor->strides[0]) * (tensor->bits / 8);
}

static int16_t saturated(float value) {
    if (value != value) return 0;
    return value >= 32767 ? 32767 : value <= -32768 ? -32768 : (int16_t)value;
}

static void convert(const tc_tensor *in, const tc_tensor *out, int64_t i) {
    if (is(in->dtype, out->dtype)) memcpy(element(out, i), element(in, i), in->bits / 8);
    else if (is(in->dtype, "int16")) *(float *)element(out, i) = *(int16_t *)element(in, i);
    else *(int16_t *)element(out, i) = saturated(*(float *)element(in, i));
}

static const void *source_of(const tc_call *call, int64_t i) {
    const tc_op *op = &call->op;
    const tc_tensor *in = &call->inputs[0];
    if (is(op->name, "take")) return element(in, *(int32_t *)element(&call->inputs[1], i));
    if (is(op->name, "slice")) {
        int64_t start = tc_ints(op, "starts")[0];
        return element(in, (start == TC_NONE ? 0 : start) + i * tc_ints(op, "steps")[0]);
    }
    i -= tc_ints(op, "before")[0];
    return i >= 0 && i < in->shape[0] ? element(in, i) : (const void *)tc_arg(op, "value")->values;
}

static const char *surprise_in(const tc_call *call) {
    const tc_op *op = &call->op;
    const tc_tensor *out = &call->outputs[0];
    if (call->link_count) return call->links[0].name;
    if (call->input_count != 1 + is(op->name, "take") || call->output_count != 1) return "the counts";
    if (!is(out->layout, "buffer") || !is(out->variant, "width")) return "the layout";
    if (out->allocated[0] != out->shape[0] || (int64_t)out->size != out->shape[0] * out->bits / 8) return "the size";
    if (is(op->name, "take") && tc_int(op, "dim") != 0) return "the dim";
    if (is(op->name, "pad") && (!is(tc_arg(op, "mode")->text, "constant") || !tc_arg(op, "value")->count)) return "the pad";
    return NULL;
}

static void run(const tc_call *call) {
    const tc_tensor *out = &call->outputs[0];
    if (out->rank != 1) {
        tc_decline("not a vector");
    } else if (surprise_in(call)) {
        tc_fail(surprise_in(call));
    } else {
        tc_reached(call->op.name);
        for (int64_t i = 0; i < out->shape[0]; i++) {
            if (is(call->op.name, "convert")) convert(&call->inputs[0], out, i);
            else memcpy(element(out, i), source_of(call, i), 4);
        }
    }
}

int main(int argc, char **argv) {
    tc_backend backend = {"vectors", "the CPU", capabilities, run};
    return tc_main(argc, argv, &backend);
}
