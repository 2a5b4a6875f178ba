/* A right kernel whose row refuses some trait pairs: a vector that loses a dim cannot be large. */

#define TC_IMPLEMENTATION
#include "tensor_conformance.h"

#include <string.h>

static void run(const tc_call *call) { memcpy(call->outputs[0].data, call->inputs[0].data, call->outputs[0].size); }

int main(int argc, char **argv) {
    tc_backend backend = {"squeezing", "a test", TC_JSON([{"ops": ["squeeze"], "dtypes": ["int8"], "max_rank": 1}]), run};
    return tc_main(argc, argv, &backend);
}
