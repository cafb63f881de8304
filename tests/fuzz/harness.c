/* Runs a target within bounds of memory and time. */
#define _XOPEN_SOURCE 700 /* NOLINT(cert-dcl37-c): for tsearch and setitimer. */

#include "fuzz/target.h"

#include <search.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

enum { LARGEST_BLOCK = 4 << 20, MOST_BYTES = 64 << 20, MOST_STEPS = 100 };

const fuzz_target *target_at(size_t index) {
    static const fuzz_target *const targets[] = {
        &ir_target,   &pattern_target,     &strategy_target,  &onnx_target,       &npy_target,
        &npz_target,  &safetensors_target, &idx_target,       &checkpoint_target, &shards_target,
        &exif_target, &table_target,       &tokenizer_target,
    };
    return index < COUNT_OF(targets) ? targets[index] : NULL;
}

/* The context's memory. Its blocks are listed, so that they can be freed without its help. */
static void *live_blocks;
static size_t bytes_given;
static volatile sig_atomic_t in_allocator;

static int by_address(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void *allocate(void *user, size_t size, size_t alignment) {
    (void)user;
    if (size > LARGEST_BLOCK || size > MOST_BYTES - bytes_given) return NULL;
    bytes_given += size;
    in_allocator = true;
    void *block = aligned_alloc(alignment, size);
    if (!block || !tsearch(block, &live_blocks, by_address)) fail_test("out of memory");
    in_allocator = false;
    return block;
}

static void release(void *user, void *block) {
    (void)user;
    in_allocator = true;
    tdelete(block, &live_blocks, by_address);
    free(block);
    in_allocator = false;
}

static void open_bounded_context(void) {
    ct_context_options options = CT_CONTEXT_DEFAULTS;
    options.allocator = &(ct_allocator){allocate, release, NULL};
    options.device = "cpu";
    options.threads = 1;
    options.max_iterations = options.max_recursion = MOST_STEPS;
    cx = ct_context_new(&options);
    expect_ok(cx);
}

static void close_bounded_context(void) {
    ct_context_free(cx);
    cx = NULL;
    if (live_blocks) fail_test("a block has leaked");
}

void make_seeds(void (*seed)(seed_sink *add), seed_sink *add) {
    open_context(NULL);
    seed(add);
    assert_int_equal(close_context(NULL), 0);
    cx = NULL;
}

static sigjmp_buf time_is_up;
static int time_limit;

static void set_timer(int milliseconds) {
    struct timeval time = {milliseconds / 1000, milliseconds % 1000 * 1000L};
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){time, time}, NULL);
}

/* Inside malloc it waits for the timer's next round. */
static void give_up(int signal) {
    (void)signal;
    if (!in_allocator) siglongjmp(time_is_up, 1);
}

void limit_time(int milliseconds) {
    time_limit = milliseconds;
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = give_up}, NULL);
}

void start_clock(void) { set_timer(time_limit); }

static bool run_in_time(const fuzz_target *target, byte_span input) {
    if (sigsetjmp(time_is_up, 1)) {
        set_timer(0);
        while (live_blocks) release(NULL, *(void **)live_blocks);
        cx = NULL;
        return false;
    }
    ct_scope scope = ct_scope_open(cx);
    bool accepted = target->run(input);
    set_timer(0);
    if (ct_error_code(cx) == CT_ERROR_INTERNAL) expect_ok(cx);
    ct_clear_error(cx);
    ct_scope_close(scope);
    return accepted;
}

bool run_target(const fuzz_target *target, byte_span input, bool keeps_context) {
    char *copy = calloc(input.size + 1, 1);
    if (!copy) fail_test("out of memory");
    if (input.size) memcpy(copy, input.data, input.size);
    bytes_given = 0;
    if (!cx) open_bounded_context();
    bool accepted = run_in_time(target, (byte_span){copy, input.size});
    if (!keeps_context) close_bounded_context();
    free(copy);
    return accepted;
}
