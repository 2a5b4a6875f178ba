/* Reorders numbered elements into each of oneDNN's format tags, and writes the raw result.
 * For each tag: a line with its name and its storage's slots, then that many int32. Extents are the arguments. */
#include <ctype.h>
#include <dnnl.h>
#include <dnnl_debug.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TRY(call) if ((call) != dnnl_success) { fprintf(stderr, "failed: %s\n", #call); exit(1); }

int main(int argc, char **argv) {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    TRY(dnnl_engine_create(&engine, dnnl_cpu, 0));
    TRY(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));

    for (int tag = dnnl_a; tag < dnnl_format_tag_last; tag++) {
        const char *name = dnnl_fmt_tag2str(tag);
        int rank = 0;
        while (isalpha(name[rank])) rank++;
        if (rank >= argc) continue;

        dnnl_dims_t dims, strides;
        size_t count = 1;
        for (int dim = rank - 1; dim >= 0; dim--) {
            dims[dim] = atoi(argv[1 + dim]);
            strides[dim] = count;
            count *= dims[dim];
        }
        dnnl_memory_desc_t plain, tagged;
        TRY(dnnl_memory_desc_init_by_strides(&plain, rank, dims, dnnl_s32, strides));
        if (dnnl_memory_desc_init_by_tag(&tagged, rank, dims, dnnl_s32, tag) != dnnl_success) continue;

        size_t bytes = dnnl_memory_desc_get_size(&tagged);
        int *numbers = malloc(count * sizeof(int)), *result = memset(malloc(bytes), 0x55, bytes);
        for (size_t i = 0; i < count; i++) numbers[i] = i + 1;

        dnnl_exec_arg_t arguments[] = {{DNNL_ARG_SRC}, {DNNL_ARG_DST}};
        dnnl_primitive_desc_t description;
        dnnl_primitive_t reorder;
        TRY(dnnl_memory_create(&arguments[0].memory, &plain, engine, numbers));
        TRY(dnnl_memory_create(&arguments[1].memory, &tagged, engine, result));
        TRY(dnnl_reorder_primitive_desc_create(&description, &plain, engine, &tagged, engine, NULL));
        TRY(dnnl_primitive_create(&reorder, description));
        TRY(dnnl_primitive_execute(reorder, stream, 2, arguments));
        TRY(dnnl_stream_wait(stream));

        printf("%s %zu\n", name, bytes / sizeof(int));
        fwrite(result, 1, bytes, stdout);
        free(numbers);
        free(result);
    }
    return 0;
}
