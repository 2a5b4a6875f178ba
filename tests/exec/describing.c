/* Declines every call, and gives what it was asked as the reason. */

#define TC_IMPLEMENTATION
#include "tensor_conformance.h"

#include <stdio.h>

static char text[4000], *end;
#define SAY(...) (end += sprintf(end, __VA_ARGS__))

static void say_list(const char *name, const int64_t *values, int count) {
    SAY(" %s=", name);
    for (int i = 0; values && i < count; i++) values[i] == TC_NONE ? SAY("none,") : SAY("%lld,", (long long)values[i]);
}

static void say_op(const tc_op *op) {
    SAY("%s", op->name);
    for (const tc_argument *each = op->arguments; each < op->arguments + op->argument_count; each++) {
        say_list(each->name, each->values, each->count);
        SAY("%s", each->text);
    }
    SAY("; ");
}

static void run(const tc_call *call) {
    const tc_tensor *last = &call->inputs[call->input_count - 1];
    end = text;
    say_op(&call->op);
    for (int i = 0; i < call->link_count; i++) say_op(&call->links[i]);
    SAY("%s %d %s(%s)", last->dtype, last->bits, last->layout, last->variant);
    SAY(" %d bytes +%d", (int)last->size, (int)last->offset);
    say_list("strides", last->strides, last->rank);
    say_list("allocated", last->allocated, last->rank);
    if (last->data == call->outputs[0].data) SAY(" in place");
    if ((uintptr_t)last->data % 256) SAY(" unaligned");
    tc_decline(text);
}

int main(int argc, char **argv) {
    tc_backend backend = {"describing", "a test", TC_JSON([{
        "ops": ["slice", "pad", "take", "copy_offset", "flip", "chain", "clone"], "dtypes": ["float16", "int4"],
        "layouts": ["buffer", "strided", {"kind": "texture", "packed": "height"}],
        "pad_modes": ["constant", "edge"], "aliasing": ["in_place"], "dynamic_shapes": true
    }]), run};
    return tc_main(argc, argv, &backend);
}
