/* Puts kernels in C99 or C++ under tensor-conformance. It needs only the C library.
 *
 * In one file, define TC_IMPLEMENTATION and include this before any other header. Then call tc_main from main.
 * The suite's manual describes the structs in docs/c-kernels.md, and the messages in docs/reference/protocol.md.
 *
 * SPDX-License-Identifier: Apache-2.0
 */
#ifndef TENSOR_CONFORMANCE_H
#define TENSOR_CONFORMANCE_H

#if defined(TC_IMPLEMENTATION) && defined(__linux__) && !defined(_DEFAULT_SOURCE)
#define _DEFAULT_SOURCE /* -std=c99 would hide sigaction */
#endif

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TC_MAX_RANK 8
#define TC_NONE INT64_MIN         /* a slice's start or stop that was left out */
#define TC_JSON(...) #__VA_ARGS__ /* JSON as a string, without backslashes */

typedef struct {
    void *data;  /* storage, between guards. Aliased tensors have the same */
    size_t size; /* of storage in bytes, padding and gaps included */
    const char *dtype;
    int bits;            /* of an element: 2 to 128 */
    const char *layout;  /* its kind, such as "buffer" */
    const char *variant; /* such as "width", or a format tag */
    int rank;
    const int64_t *shape;
    const int64_t *allocated; /* the same as shape, unless the tensor is dynamic */
    const int64_t *strides;   /* in elements. NULL for a layout with blocks */
    int64_t offset;           /* element i is at offset + sum(i * strides) */
} tc_tensor;

typedef struct {
    const char *name;
    const char *text; /* of a mode or a dtype; otherwise empty */
    int count;
    const int64_t *values; /* of a pad value: its bytes, ready for memcpy */
} tc_argument;

typedef struct {
    const char *name;
    int argument_count;
    const tc_argument *arguments;
} tc_op;

/* It is valid only during run. */
typedef struct {
    tc_op op;
    int link_count; /* 0, except in a chain */
    const tc_op *links;
    int input_count, output_count;
    const tc_tensor *inputs, *outputs;
} tc_call;

typedef struct {
    const char *name;
    const char *device;
    const char *capabilities; /* a JSON list of rows, with the keywords of Supports */
    void (*run)(const tc_call *call);
} tc_backend;

/* Serves calls until there are no more, and returns an exit status. With no arguments it uses standard input and
 * output, and with two it reads the file that the first names and writes the second. */
int tc_main(int argc, char **argv, const tc_backend *backend);

/* These end the program if the op has no such argument. */
const tc_argument *tc_arg(const tc_op *op, const char *name);
const int64_t *tc_ints(const tc_op *op, const char *name);
int64_t tc_int(const tc_op *op, const char *name);

/* For run to call, from its own thread. They copy the text. */
void tc_decline(const char *reason); /* the case is unsupported, which is never a pass */
void tc_fail(const char *message);   /* the case fails with this error, whatever is called later */
void tc_reached(const char *path);   /* names the code path that serves the case */

#ifdef __cplusplus
}
#endif
#endif /* TENSOR_CONFORMANCE_H */

#if defined(TC_IMPLEMENTATION) && !defined(TC_IMPLEMENTED)
#define TC_IMPLEMENTED

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__unix__) || defined(__APPLE__)
#define TC_POSIX
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#elif defined(_WIN32)
#include <fcntl.h>
#include <io.h>
#endif

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "tensor-conformance needs a little-endian target"
#endif

/* Coverage is of the kernels alone, and the functions that record it must not record themselves. */
#if defined(__clang__)
#define TC_UNTRACED __attribute__((no_sanitize("coverage")))
#elif defined(__GNUC__) && __GNUC__ >= 12
#define TC_UNTRACED __attribute__((no_sanitize_coverage))
#else
#define TC_UNTRACED
#define TC_NO_COVERAGE
#endif

#if defined(__SANITIZE_ADDRESS__)
#define TC_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TC_ASAN
#endif
#endif

#ifdef TC_ASAN
#include <sanitizer/asan_interface.h>
#define TC_POISON(start, size) __asan_poison_memory_region(start, size)
#define TC_UNPOISON(start, size) __asan_unpoison_memory_region(start, size)
#define TC_MAY_REUSE_MEMORY 0 /* it must see each block come and go */
#else
#define TC_MAY_REUSE_MEMORY 1
#define TC_POISON(start, size) ((void)(start), (void)(size))
#define TC_UNPOISON(start, size) ((void)(start), (void)(size))
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum { TC_PROTOCOL = 1, TC_MAGIC = 0x0A0D43D4 }; /* a link that rewrites line ends or drops the top bit breaks it */
enum { TC_GREETING = 1, TC_CALL, TC_ANSWER, TC_ECHO, TC_END, TC_SHARED_CALL };
enum { TC_DONE, TC_DECLINED, TC_FAILED, TC_TOUCHED };
enum { TC_NO_FENCE, TC_FENCE_AFTER, TC_FENCE_BEFORE };
enum {
    TC_LARGEST_MESSAGE = 1 << 30,
    TC_ALIGNMENT = 256,       /* of storage, as for a backend in Python */
    TC_MOST_ALIGNMENT = 4096, /* that a row may ask for */
    TC_FENCE = 1 << 18,       /* bytes: whole pages of any size, and more than a long row */
    TC_PEN = 1 << 16,         /* bytes of room: whole pages too */
    TC_LARGE_CHUNK = 1 << 17, /* bytes */
    TC_MOST_PENS = 4,         /* of one call, since each keeps a few of the system's mappings */
    TC_EDGES = 1 << 14,       /* that coverage tells apart; a kernel has some hundreds */
    TC_LONGEST_TEXT = 4096    /* of a reason, and of all the paths of a call */
};
/* Earlier calls stay allocated and are checked again, so that a stale pointer neither works by luck nor writes unseen.
 * Past the fewest, they are kept only while their messages together are small. */
enum { TC_KEPT_CALLS = 64, TC_FEWEST_KEPT_CALLS = 4, TC_KEPT_BYTES = 1 << 20 };
/* A large tensor then gets a pattern that stays in the cache, as a copy to compare it with would double the time. */
enum { TC_LARGEST_COPY = 1 << 21, TC_PATTERN = 251 * 64 };

/* One tensor's guards and storage: where they came in the message, and the part of them that the kernel has. */
typedef struct {
    unsigned char *sent, *kept, *placed, *storage, *fence;
    size_t size, guard, storage_size, alignment, kept_size;
    size_t period; /* once the call is over, `placed` must hold so many bytes of `kept`, over and over */
    int is_in_a_pen;
} tc_memory;

typedef struct tc_chunk {
    struct tc_chunk *next;
    size_t room; /* the bytes that follow it */
} tc_chunk;

/* Room for a small tensor between two fences. It is used again and again, since protecting pages is slow. */
typedef struct tc_pen {
    struct tc_pen *next;
    void *block; /* as it was allocated */
    unsigned char *room;
} tc_pen;

/* What is kept of one message. */
typedef struct {
    tc_chunk *chunks; /* all that it allocated */
    tc_pen *pens;
    size_t size;
    tc_memory *memories; /* of a call that is over */
    int memory_count;
} tc_turn;

static struct {
    FILE *in, *out;
    unsigned char *next, *end; /* of the message being read */
    unsigned char *reply;
    size_t reply_size, reply_room;
    tc_turn turns[TC_KEPT_CALLS]; /* the message in hand, and then ever earlier ones */
    int owes_rechecks;            /* of the older ones, which wait for the last of the calls that came together */
    int64_t overwritten;          /* bytes of earlier calls, for the next answer */
    tc_pen *spare_pens;
    tc_chunk *spare_chunks; /* large ones, since fresh pages take longer to get than to fill */
    unsigned char *shared; /* with a suite on this machine, or NULL */
    tc_memory *memories;
    int memory_count;
    int status;
    volatile int touched; /* the memory whose fence was, or -1 */
    char message[TC_LONGEST_TEXT], paths[TC_LONGEST_TEXT];
    int is_tracing;
    uint32_t last_block;
    unsigned char edges[TC_EDGES / 8];
} tc_state;

/* ---- Writing messages ---- */

TC_UNTRACED static void tc_die(const char *what, const char *detail) {
    fprintf(stderr, "tensor_conformance.h: %s%s\n", what, detail);
    exit(2);
}

TC_UNTRACED static uint32_t tc_adler32(const unsigned char *data, size_t size) {
    uint32_t low = 1, high = 0;
    while (size) {
        size_t run = size < 5552 ? size : 5552; /* the most bytes that cannot overflow the sums */
        for (size -= run; run >= 8; run -= 8, data += 8) {
            /* Eight bytes at once, in lanes of 16 bits. A product's top lane is a weighted sum of them. */
            const uint64_t lanes = 0x00FF00FF00FF00FFu;
            uint64_t word, even, odd;
            memcpy(&word, data, 8);
            even = word & lanes, odd = word >> 8 & lanes;
            high += 8 * low + (uint32_t)((even * 0x0008000600040002u + odd * 0x0007000500030001u) >> 48);
            low += (uint32_t)((even + odd) * 0x0001000100010001u >> 48);
        }
        for (; run--; high += low) low += *data++;
        low %= 65521;
        high %= 65521;
    }
    return high << 16 | low;
}

TC_UNTRACED static void tc_put(const void *data, size_t size) {
    if (tc_state.reply_size + size > tc_state.reply_room) {
        tc_state.reply_room = tc_state.reply_size + size + tc_state.reply_room / 2;
        tc_state.reply = (unsigned char *)realloc(tc_state.reply, tc_state.reply_room);
        if (!tc_state.reply) tc_die("out of memory", "");
    }
    if (size) memcpy(tc_state.reply + tc_state.reply_size, data, size);
    tc_state.reply_size += size;
}

TC_UNTRACED static void tc_put_int(int64_t value) { tc_put(&value, sizeof value); }

TC_UNTRACED static void tc_put_bytes(const void *data, size_t size) {
    static const char zeros[8] = {0};
    tc_put_int((int64_t)size);
    tc_put(data, size);
    tc_put(zeros, 8 - size % 8);
}

TC_UNTRACED static void tc_put_text(const char *text) { tc_put_bytes(text, text ? strlen(text) : 0); }

TC_UNTRACED static void tc_send(uint32_t kind) {
    size_t size = tc_state.reply_size;
    uint32_t header[4] = {TC_MAGIC, kind, (uint32_t)size, tc_adler32(tc_state.reply, size)};
    tc_state.reply_size = 0;
    fflush(stdout); /* what the kernel printed belongs with this call */
    if (fwrite(header, sizeof header, 1, tc_state.out) != 1 || fwrite(tc_state.reply, 1, size, tc_state.out) != size ||
        fflush(tc_state.out))
        tc_die("cannot write a reply", "");
}

/* Ends the program for something that is not the kernel's fault. */
TC_UNTRACED static void tc_give_up(const char *reason) {
    tc_state.reply_size = 0;
    tc_put_text(reason);
    tc_send(TC_END);
    tc_die(reason, "");
}

/* ---- Reading messages ---- */

/* Small pages would take longer to get than a large tensor does to copy. */
TC_UNTRACED static void tc_expect_to_fill(void *block, size_t size) {
#if defined(__linux__) && defined(MADV_HUGEPAGE)
    const size_t huge = (size_t)2 << 20, skip = (0 - (uintptr_t)block) % huge;
    if (size > 2 * huge) madvise((unsigned char *)block + skip, size - skip, MADV_HUGEPAGE);
#else
    (void)block, (void)size;
#endif
}

/* Only beside the suite, whose machine has the memory. */
TC_UNTRACED static int tc_is_worth_keeping(size_t room) {
    return TC_MAY_REUSE_MEMORY && tc_state.shared && room >= TC_LARGE_CHUNK;
}

TC_UNTRACED static void tc_free_spare_chunks(void) {
    while (tc_state.spare_chunks) {
        tc_chunk *chunk = tc_state.spare_chunks;
        tc_state.spare_chunks = chunk->next;
        free(chunk);
    }
}

/* The smallest spare one with the room, or else the largest, which can then grow and keep its pages. */
TC_UNTRACED static tc_chunk *tc_take_spare_chunk(size_t room) {
    tc_chunk **link, **best = &tc_state.spare_chunks, *chunk;
    for (link = best; *link; link = &(*link)->next) {
        size_t own = (*link)->room, other = (*best)->room;
        if (other < room ? own > other : room <= own && own < other) best = link;
    }
    if ((chunk = *best) != NULL) *best = chunk->next;
    return chunk;
}

TC_UNTRACED static void *tc_allocate(size_t size, size_t alignment) {
    size_t room = alignment - 1 + size;
    tc_chunk *chunk = tc_is_worth_keeping(room) ? tc_take_spare_chunk(room) : NULL;
    if (!chunk || chunk->room < room) {
        if (tc_is_worth_keeping(room)) room += 2 * TC_FENCE; /* so that it serves in a pass at fences too */
        if (!(chunk = (tc_chunk *)realloc(chunk, sizeof *chunk + room))) tc_give_up("the target is out of memory");
        chunk->room = room;
        tc_expect_to_fill(chunk, room);
    }
    chunk->next = tc_state.turns[0].chunks;
    tc_state.turns[0].chunks = chunk;
    return (unsigned char *)(chunk + 1) + (0 - (uintptr_t)(chunk + 1)) % alignment;
}

#define TC_NEW(type, count) ((type *)tc_allocate(sizeof(type) * (size_t)(count), 8))

TC_UNTRACED static void tc_free_turn(tc_turn *turn) {
    while (turn->chunks) {
        tc_chunk *chunk = turn->chunks;
        turn->chunks = chunk->next;
        if (tc_is_worth_keeping(chunk->room)) {
            chunk->next = tc_state.spare_chunks;
            tc_state.spare_chunks = chunk;
        } else {
            free(chunk);
        }
    }
    while (turn->pens) {
        tc_pen *pen = turn->pens;
        turn->pens = pen->next;
        pen->next = tc_state.spare_pens;
        tc_state.spare_pens = pen;
    }
    memset(turn, 0, sizeof *turn);
}

TC_UNTRACED static size_t tc_least(size_t first, size_t second) { return first < second ? first : second; }

/* Counts the bytes that have changed since the turn's call was answered, and puts them back to count each once. */
TC_UNTRACED static void tc_recheck(const tc_turn *turn) {
    const tc_memory *memory;
    size_t done, byte;
    int i;
    for (i = 0; i < turn->memory_count; i++) {
        for (memory = &turn->memories[i], done = 0; done < memory->kept_size; done += memory->period) {
            unsigned char *placed = memory->placed + done;
            size_t size = tc_least(memory->period, memory->kept_size - done);
            if (!memcmp(memory->kept, placed, size)) continue;
            for (byte = 0; byte < size; byte++) tc_state.overwritten += memory->kept[byte] != placed[byte];
            memcpy(placed, memory->kept, size);
        }
    }
}

TC_UNTRACED static void tc_retire_turn(tc_turn *turn) {
    if (tc_state.owes_rechecks) tc_recheck(turn);
    tc_free_turn(turn);
}

TC_UNTRACED static void tc_next_turn(void) {
    tc_turn *turns = tc_state.turns;
    size_t total = 0;
    int i;
    tc_retire_turn(&turns[TC_KEPT_CALLS - 1]);
    memmove(turns + 1, turns, (TC_KEPT_CALLS - 1) * sizeof *turns);
    memset(turns, 0, sizeof *turns);
    for (i = 1; i < TC_KEPT_CALLS; i++) {
        total += turns[i].size;
        if (i >= TC_FEWEST_KEPT_CALLS && total > TC_KEPT_BYTES) tc_retire_turn(&turns[i]);
    }
}

/* Returns the message's kind, or 0 where the input ends. */
TC_UNTRACED static uint32_t tc_receive(void) {
    uint32_t header[4];
    size_t got = fread(header, 1, sizeof header, tc_state.in);
    if (!got) return 0;
    if (got < sizeof header) tc_give_up("the input ends in the middle of a message");
    if (header[0] != TC_MAGIC || !header[1] || header[2] > TC_LARGEST_MESSAGE)
        tc_give_up("the input is not a message of the suite");
    tc_state.next = TC_NEW(unsigned char, header[2]);
    tc_state.end = tc_state.next + header[2];
    tc_state.turns[0].size = header[2];
    if (fread(tc_state.next, 1, header[2], tc_state.in) != header[2])
        tc_give_up("the input ends in the middle of a message");
    if (tc_adler32(tc_state.next, header[2]) != header[3]) tc_give_up("a message was damaged on its way");
    return header[1];
}

TC_UNTRACED static void tc_require(int condition) {
    if (!condition) tc_give_up("a call is malformed");
}

TC_UNTRACED static unsigned char *tc_take(size_t size) {
    tc_require(size <= (size_t)(tc_state.end - tc_state.next));
    tc_state.next += size;
    return tc_state.next - size;
}

TC_UNTRACED static int64_t tc_take_int(void) { return *(const int64_t *)(void *)tc_take(8); }

TC_UNTRACED static int tc_take_up_to(int64_t most) {
    int64_t value = tc_take_int();
    tc_require(0 <= value && value <= most);
    return (int)value;
}

/* Of things that take at least eight bytes each. */
TC_UNTRACED static int tc_take_count(void) { return tc_take_up_to((tc_state.end - tc_state.next) / 8); }

TC_UNTRACED static unsigned char *tc_take_bytes(size_t *size) {
    unsigned char *bytes;
    *size = (size_t)tc_take_up_to(TC_LARGEST_MESSAGE);
    bytes = tc_take(*size + 8 - *size % 8);
    tc_require(!bytes[*size]);
    return bytes;
}

TC_UNTRACED static const char *tc_take_text(void) {
    size_t size;
    return (const char *)tc_take_bytes(&size);
}

TC_UNTRACED static const int64_t *tc_take_ints(int count) {
    return (const int64_t *)(void *)tc_take(8 * (size_t)count);
}

TC_UNTRACED static tc_op tc_take_op(void) {
    tc_op op;
    tc_argument *argument;
    op.name = tc_take_text();
    op.argument_count = tc_take_count();
    op.arguments = argument = TC_NEW(tc_argument, op.argument_count);
    for (; argument < op.arguments + op.argument_count; argument++) {
        argument->name = tc_take_text();
        argument->text = tc_take_text();
        argument->count = tc_take_count();
        argument->values = tc_take_ints(argument->count);
    }
    return op;
}

TC_UNTRACED static void tc_take_memories(int are_shared) {
    int i;
    tc_state.memory_count = tc_take_count();
    tc_state.memories = TC_NEW(tc_memory, tc_state.memory_count);
    for (i = 0; i < tc_state.memory_count; i++) {
        tc_memory *memory = &tc_state.memories[i];
        memset(memory, 0, sizeof *memory);
        if (are_shared) {
            int offset = tc_take_up_to(TC_LARGEST_MESSAGE);
            memory->sent = tc_state.shared + offset;
            tc_state.turns[0].size += memory->size = (size_t)tc_take_up_to(TC_LARGEST_MESSAGE - offset);
        } else {
            memory->sent = tc_take_bytes(&memory->size);
        }
        memory->guard = (size_t)tc_take_up_to((int64_t)memory->size);
        memory->storage_size = (size_t)tc_take_up_to((int64_t)(memory->size - memory->guard));
        memory->alignment = (size_t)tc_take_up_to(TC_MOST_ALIGNMENT);
        tc_require(memory->alignment > 0);
    }
}

TC_UNTRACED static const tc_tensor *tc_take_tensors(int *count) {
    tc_tensor *tensors = TC_NEW(tc_tensor, *count = tc_take_count()), *tensor;
    for (tensor = tensors; tensor < tensors + *count; tensor++) {
        const tc_memory *memory = &tc_state.memories[tc_take_up_to(tc_state.memory_count - 1)];
        tensor->data = memory->storage;
        tensor->size = memory->storage_size;
        tensor->dtype = tc_take_text();
        tensor->bits = (int)tc_take_int();
        tensor->layout = tc_take_text();
        tensor->variant = tc_take_text();
        tensor->rank = tc_take_up_to(TC_MAX_RANK);
        tensor->shape = tc_take_ints(tensor->rank);
        tensor->allocated = tc_take_ints(tensor->rank);
        tensor->strides = tc_take_int() ? tc_take_ints(tensor->rank) : NULL;
        tensor->offset = tc_take_int();
    }
    return tensors;
}

/* ---- Placing tensors ---- */

TC_UNTRACED static size_t tc_round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

/* How many bytes of the tensor's memory come before the first that must not be read. */
TC_UNTRACED static size_t tc_reach(const tc_memory *memory, size_t overread) {
    return memory->guard + tc_round_up(memory->storage_size + overread, memory->alignment);
}

/* Copies `size` bytes of the tensor's memory, from its byte `first` on, to where the kernel gets them. */
TC_UNTRACED static void tc_place(tc_memory *memory, unsigned char *place, size_t first, size_t size) {
    memory->kept = memory->sent + first;
    memory->kept_size = tc_least(size, memory->size - first);
    memory->placed = (unsigned char *)memcpy(place, memory->kept, memory->kept_size);
    memory->storage = place + memory->guard - first;
}

/* In one block, so that a far stray write lands in memory that is checked. Past its end is room to `overread`. */
TC_UNTRACED static void tc_place_side_by_side(size_t overread) {
    tc_memory *memory, *end = tc_state.memories + tc_state.memory_count;
    unsigned char *place;
    size_t total = 0, alignment = TC_ALIGNMENT;
    for (memory = tc_state.memories; memory < end; memory++)
        if (memory->alignment > alignment) alignment = memory->alignment;
    for (memory = tc_state.memories; memory < end; memory++) total += tc_round_up(memory->size, alignment);
    place = (unsigned char *)tc_allocate(total + overread + alignment, alignment);
    for (memory = tc_state.memories; memory < end; memory++) {
        tc_place(memory, place, 0, memory->size);
        place += tc_round_up(memory->size, alignment);
    }
}

/* To AddressSanitizer the guards would be memory like any other, and would hide what it finds without the suite. */
TC_UNTRACED static void tc_poison_guards(size_t overread) {
    int i;
    for (i = 0; i < tc_state.memory_count; i++) {
        const tc_memory *memory = &tc_state.memories[i];
        size_t reach = tc_reach(memory, overread);
        TC_POISON(memory->placed, memory->guard);
        if (reach < memory->size) TC_POISON(memory->placed + reach, memory->size - reach);
    }
}

/* For a tensor in shared memory, where the next call takes its place. The pattern begins with its own guard. */
TC_UNTRACED static void tc_keep(tc_memory *memory) {
    size_t done, size = memory->kept_size;
    if (size > TC_LARGEST_COPY) memory->kept = memory->sent, memory->period = TC_PATTERN;
    memory->kept = (unsigned char *)memcpy(tc_allocate(memory->period, 1), memory->kept, memory->period);
    for (done = 0; memory->period < size && done < size; done += TC_PATTERN)
        memcpy(memory->placed + done, memory->kept, tc_least(TC_PATTERN, size - done));
}

#if defined(TC_POSIX) && defined(SA_SIGINFO)
enum { TC_HAS_FENCES = 1 };
static const int tc_fault_signals[2] = {SIGSEGV, SIGBUS}; /* macOS sends the second */
static struct sigaction tc_earlier_actions[2];

TC_UNTRACED static void tc_restore_signals(void) {
    int i;
    for (i = 0; i < 2; i++) sigaction(tc_fault_signals[i], &tc_earlier_actions[i], NULL);
}

/* Opens a fence that was touched, so that the kernel goes on. Any other fault comes again, and ends the program. */
TC_UNTRACED static void tc_on_fault(int number, siginfo_t *info, void *context) {
    int i;
    (void)number, (void)context;
    for (i = 0; i < tc_state.memory_count; i++) {
        unsigned char *fence = tc_state.memories[i].fence;
        int is_inside = (uintptr_t)info->si_addr - (uintptr_t)fence < TC_FENCE;
        if (is_inside && !mprotect(fence, TC_FENCE, PROT_READ | PROT_WRITE)) {
            if (tc_state.touched < 0) tc_state.touched = i;
            return;
        }
    }
    tc_restore_signals();
}

TC_UNTRACED static void tc_protect(unsigned char *fence) {
    if (mprotect(fence, TC_FENCE, PROT_NONE)) tc_give_up("the target cannot protect a page for `overread`");
}

/* The room of one that this turn keeps. */
TC_UNTRACED static unsigned char *tc_take_pen(size_t page) {
    tc_pen *pen = tc_state.spare_pens;
    if (pen) {
        tc_state.spare_pens = pen->next;
    } else {
        unsigned char *block = (unsigned char *)malloc(page + TC_PEN + 2 * TC_FENCE);
        if (!block || !(pen = (tc_pen *)malloc(sizeof *pen))) tc_give_up("the target is out of memory");
        pen->block = block;
        pen->room = block + (0 - (uintptr_t)block) % page + TC_FENCE;
        tc_protect(pen->room - TC_FENCE);
        tc_protect(pen->room + TC_PEN);
    }
    pen->next = tc_state.turns[0].pens;
    tc_state.turns[0].pens = pen;
    return pen->room;
}

TC_UNTRACED static void tc_free_pens(void) {
    while (tc_state.spare_pens) {
        tc_pen *pen = tc_state.spare_pens;
        tc_state.spare_pens = pen->next;
        mprotect(pen->room - TC_FENCE, TC_PEN + 2 * TC_FENCE, PROT_READ | PROT_WRITE);
        free(pen->block);
        free(pen);
    }
}

TC_UNTRACED static void tc_raise_fences(int side, size_t overread) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    struct sigaction action;
    int i;
    for (i = 0; i < tc_state.memory_count; i++) {
        tc_memory *memory = &tc_state.memories[i];
        size_t reach = tc_reach(memory, overread);
        size_t size = tc_round_up(side == TC_FENCE_AFTER || reach > memory->size ? reach : memory->size, page);
        unsigned char *room;
        if ((memory->is_in_a_pen = size <= TC_PEN && i < TC_MOST_PENS) != 0) {
            room = tc_take_pen(page);
            size = TC_PEN;
        } else {
            room = (unsigned char *)tc_allocate(size + TC_FENCE, page) + (side == TC_FENCE_AFTER ? 0 : TC_FENCE);
        }
        memory->fence = side == TC_FENCE_AFTER ? room + size : room - TC_FENCE;
        if (side == TC_FENCE_AFTER) tc_place(memory, memory->fence - reach, 0, reach);
        else tc_place(memory, room, memory->guard, memory->size);
        if (!memory->is_in_a_pen) tc_protect(memory->fence);
    }
    memset(&action, 0, sizeof action);
    action.sa_sigaction = tc_on_fault;
    action.sa_flags = SA_SIGINFO;
    for (i = 0; i < 2; i++) sigaction(tc_fault_signals[i], &action, &tc_earlier_actions[i]);
}

TC_UNTRACED static void tc_lower_fences(void) {
    int i;
    for (i = 0; i < tc_state.memory_count; i++) {
        const tc_memory *memory = &tc_state.memories[i];
        if (!memory->is_in_a_pen) mprotect(memory->fence, TC_FENCE, PROT_READ | PROT_WRITE);
        else if (tc_state.touched >= 0) tc_protect(memory->fence); /* a touch has opened it */
    }
    tc_restore_signals();
}
#else
enum { TC_HAS_FENCES = 0 };

TC_UNTRACED static void tc_raise_fences(int side, size_t overread) {
    (void)side, (void)overread;
    tc_give_up("this build has no fences for `overread`");
}

TC_UNTRACED static void tc_lower_fences(void) {}
TC_UNTRACED static void tc_free_pens(void) {}
#endif

/* ---- Hooks that the compiler's instrumentation calls ---- */

#ifndef TC_NO_COVERAGE
void __sanitizer_cov_trace_pc(void);
TC_UNTRACED __attribute__((noinline)) void __sanitizer_cov_trace_pc(void) {
    /* Counted from a function of the program, a block has the same number wherever the program is loaded. */
    uint32_t distance = (uint32_t)((uintptr_t)__builtin_return_address(0) - (uintptr_t)tc_main);
    uint32_t block = (uint32_t)((uint64_t)distance * 0x9E3779B1u >> 16) % TC_EDGES; /* Fibonacci hashing */
    uint32_t edge = block ^ tc_state.last_block >> 1; /* the shift tells A to B from B to A */
    tc_state.last_block = block;
    tc_state.edges[edge / 8] |= (unsigned char)(tc_state.is_tracing << edge % 8);
}
#endif

#if defined(__GNUC__) && defined(TC_POSIX)
/* By default it would only print, and the case would pass. */
const char *__ubsan_default_options(void);
TC_UNTRACED __attribute__((weak)) const char *__ubsan_default_options(void) { return "halt_on_error=1"; }
#endif

/* ---- What a kernel calls ---- */

TC_UNTRACED const tc_argument *tc_arg(const tc_op *op, const char *name) {
    int i;
    for (i = 0; i < op->argument_count; i++)
        if (!strcmp(op->arguments[i].name, name)) return &op->arguments[i];
    tc_die("the op has no argument named ", name);
    return NULL;
}

TC_UNTRACED const int64_t *tc_ints(const tc_op *op, const char *name) { return tc_arg(op, name)->values; }

TC_UNTRACED int64_t tc_int(const tc_op *op, const char *name) {
    if (tc_arg(op, name)->count != 1) tc_die("this argument is not one integer: ", name);
    return *tc_ints(op, name);
}

TC_UNTRACED static void tc_conclude(int status, const char *message) {
    tc_state.status = status;
    snprintf(tc_state.message, sizeof tc_state.message, "%s", message);
}

TC_UNTRACED void tc_decline(const char *reason) {
    if (tc_state.status != TC_FAILED) tc_conclude(TC_DECLINED, reason);
}

TC_UNTRACED void tc_fail(const char *message) {
    if (tc_state.status != TC_FAILED) tc_conclude(TC_FAILED, message);
}

TC_UNTRACED void tc_reached(const char *path) {
    size_t length = strlen(path);
    char *line;
    for (line = tc_state.paths; *line; line = strchr(line, '\n') + 1)
        if (!strncmp(line, path, length) && line[length] == '\n') return; /* as in a loop */
    if (length + 2 <= sizeof tc_state.paths - (size_t)(line - tc_state.paths)) {
        memcpy(line, path, length);
        memcpy(line + length, "\n", 2);
    }
}

/* ---- Serving ---- */

TC_UNTRACED static void tc_run(const tc_backend *backend, const tc_call *call) {
    tc_conclude(TC_DONE, "");
    tc_state.touched = -1;
    tc_state.paths[0] = 0;
    tc_state.last_block = 0;
    memset(tc_state.edges, 0, sizeof tc_state.edges);
    tc_state.is_tracing = 1;
    backend->run(call);
    tc_state.is_tracing = 0;
}

TC_UNTRACED static void tc_put_edges(void) {
    size_t size = sizeof tc_state.edges; /* without coverage they are all zero, and none is sent */
    static const unsigned char none[sizeof tc_state.edges] = {0};
    tc_put_bytes(tc_state.edges, memcmp(tc_state.edges, none, size) ? size : 0);
}

TC_UNTRACED static void tc_answer(const tc_backend *backend, int is_shared) {
    int64_t tag = tc_take_int(), readable;
    int i, is_followed, side = tc_take_up_to(TC_FENCE_BEFORE), overread = tc_take_up_to(TC_LARGEST_MESSAGE);
    tc_call call;
    tc_op *links;
    unsigned char *tensors;
    call.op = tc_take_op();
    call.links = links = TC_NEW(tc_op, call.link_count = tc_take_count());
    for (i = 0; i < call.link_count; i++) links[i] = tc_take_op();
    tc_take_memories(is_shared);
    tensors = tc_state.next; /* they are read twice: where they may lie depends on what follows them */
    tc_take_tensors(&call.input_count);
    tc_take_tensors(&call.output_count);
    readable = tc_state.next < tc_state.end ? tc_take_int() : -1; /* a suite of 0.1.0 does not say */
    tc_require(readable <= TC_LARGEST_MESSAGE);
    is_followed = tc_state.next < tc_state.end && tc_take_int();
    if (side) tc_raise_fences(side, (size_t)overread);
    else tc_place_side_by_side(readable > 0 ? (size_t)readable : 0);
    tc_state.next = tensors;
    call.inputs = tc_take_tensors(&call.input_count);
    call.outputs = tc_take_tensors(&call.output_count);
    if (!side && readable >= 0) tc_poison_guards((size_t)readable);

    tc_run(backend, &call);

    if (side) tc_lower_fences();
    tc_put_int(tag);
    tc_put_int(tc_state.touched < 0 ? tc_state.status : (int)TC_TOUCHED);
    tc_put_int(tc_state.touched);
    tc_put_text(tc_state.message);
    tc_put_text(tc_state.paths);
    tc_put_edges();
    tc_put_int(tc_state.memory_count);
    for (i = 0; i < tc_state.memory_count; i++) {
        tc_memory *memory = &tc_state.memories[i];
        TC_UNPOISON(memory->placed, memory->kept_size);
        memcpy(memory->kept, memory->placed, memory->kept_size);
        tc_put_bytes(memory->sent, is_shared ? 0 : memory->size);
        memory->period = memory->kept_size;
        if (is_shared) tc_keep(memory);
    }
    tc_state.owes_rechecks = is_followed && tc_state.status == TC_DONE;
    for (i = 1; i < (tc_state.owes_rechecks ? TC_FEWEST_KEPT_CALLS : TC_KEPT_CALLS); i++)
        tc_recheck(&tc_state.turns[i]);
    tc_put_int(tc_state.overwritten);
    tc_state.overwritten = 0;
    tc_state.turns[0].memories = tc_state.memories;
    tc_state.turns[0].memory_count = tc_state.memory_count;
    tc_send(TC_ANSWER);
}

#ifdef TC_POSIX
/* Closing ssh or adb does not end a kernel that hangs. This small process does, once nobody reads the replies. */
TC_UNTRACED static void tc_end_with_the_link(int replies) {
    pid_t program = getpid();
    struct pollfd watched[2];
    int alive[2];
    if (pipe(alive)) return;
    if (fork()) {
        close(alive[0]);
        return;
    }
    close(alive[1]);
    memset(watched, 0, sizeof watched);
    watched[0].fd = replies;
    watched[1].fd = alive[0];
    watched[1].events = POLLIN;
    if (poll(watched, 2, -1) > 0 && !watched[1].revents && watched[0].revents & (POLLERR | POLLHUP))
        kill(program, SIGKILL);
    _exit(0);
}
#endif

/* A suite on this machine names an open file, and the key with which that begins. Large tensors then go through it. */
TC_UNTRACED static void tc_map_shared_memory(void) {
#ifdef __linux__
    const char *offer = getenv("TC_SHARED_MEMORY");
    unsigned long long key;
    struct stat status;
    void *mapping;
    int file;
    if (!offer || sscanf(offer, "%d %llu", &file, &key) != 2) return;
    if (fstat(file, &status) || status.st_size != TC_LARGEST_MESSAGE) return;
    mapping = mmap(NULL, TC_LARGEST_MESSAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapping == MAP_FAILED) return;
    if (memcmp(mapping, &key, sizeof key)) munmap(mapping, TC_LARGEST_MESSAGE);
    else tc_state.shared = (unsigned char *)mapping;
#endif
}

/* Keeps standard input and output for the messages. What the kernels print then goes to standard error. */
TC_UNTRACED static void tc_take_standard_streams(void) {
#if defined(TC_POSIX)
    tc_state.in = fdopen(dup(0), "rb");
    tc_state.out = fdopen(dup(1), "wb");
    dup2(2, 1);
    if (!freopen("/dev/null", "r", stdin)) tc_die("cannot open ", "/dev/null");
    if (tc_state.out) tc_end_with_the_link(fileno(tc_state.out));
#elif defined(_WIN32)
    _setmode(0, _O_BINARY);
    _setmode(1, _O_BINARY);
    tc_state.in = _fdopen(_dup(0), "rb");
    tc_state.out = _fdopen(_dup(1), "wb");
    _dup2(2, 1);
#else
    tc_state.in = stdin;
    tc_state.out = stdout;
#endif
    if (!tc_state.in || !tc_state.out) tc_die("cannot use standard input and output", "");
#ifdef TC_POSIX
    { /* so that a small message takes one system call */
        static char buffers[2][1 << 16];
        setvbuf(tc_state.in, buffers[0], _IOFBF, sizeof buffers[0]);
        setvbuf(tc_state.out, buffers[1], _IOFBF, sizeof buffers[1]);
    }
#endif
}

TC_UNTRACED int tc_main(int argc, char **argv, const tc_backend *backend) {
    uint32_t kind;
    int i;
    if (argc <= 1) tc_take_standard_streams();
    else if (argc != 3 || !strcmp(argv[1], argv[2])) tc_die("give it no arguments, or two files: ", "SUITE RESULTS");
    else if (!(tc_state.in = fopen(argv[1], "rb"))) tc_die("cannot read ", argv[1]);
    else if (!(tc_state.out = fopen(argv[2], "wb"))) tc_die("cannot write ", argv[2]);

    if (argc <= 1) tc_map_shared_memory();
    tc_put_int(TC_PROTOCOL);
    tc_put_text(backend->name);
    tc_put_text(backend->device);
    tc_put_text(backend->capabilities);
    tc_put_int(TC_HAS_FENCES);
    tc_put_int(1); /* it rechecks earlier calls, and honours `align` */
    tc_put_int(tc_state.shared != NULL);
    tc_send(TC_GREETING);
    for (; (kind = tc_receive()) != 0; tc_next_turn()) {
        if (kind == TC_CALL || (kind == TC_SHARED_CALL && tc_state.shared)) {
            tc_answer(backend, kind == TC_SHARED_CALL);
        } else if (kind == TC_ECHO) {
            tc_put(tc_state.next, (size_t)(tc_state.end - tc_state.next));
            tc_send(TC_ECHO);
        } else {
            tc_give_up("a message is of a kind that this header does not know");
        }
    }
    for (i = 0; i < TC_KEPT_CALLS; i++) tc_free_turn(&tc_state.turns[i]); /* damage to the heap may show only now */
    tc_free_pens();
    tc_free_spare_chunks();
    tc_put_text("");
    tc_send(TC_END);
    free(tc_state.reply);
    return 0;
}

#ifdef __cplusplus
}
#endif
#endif /* TC_IMPLEMENTATION */
