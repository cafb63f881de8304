/* The threads of a block, as fibres that take turns from one barrier to the next. */
#include "inside.h"

#include <ucontext.h>

enum { MOST_THREADS = 1024, STACK_BYTES = 64 << 10 };

static struct {
    const kernel_entry *kernel;
    running_thread *now;
    const uint64_t *parameters;
    bool is_in_fibre;
    unsigned finished;
    ucontext_t scheduler, fibres[MOST_THREADS];
    char stacks[MOST_THREADS][STACK_BYTES];
} block;

static void barrier(void) {
    bool is_reached_by_all_threads = block.is_in_fibre;
    REQUIRE(is_reached_by_all_threads);
    swapcontext(&block.fibres[block.now->thread], &block.scheduler);
}

static void run_fibre(void) {
    block.kernel->call(block.kernel->run, block.parameters);
    block.finished++;
}

static void resume(unsigned thread) {
    block.now->thread = thread;
    swapcontext(&block.scheduler, &block.fibres[thread]);
}

static void start(unsigned thread) {
    ucontext_t *fibre = &block.fibres[thread];
    getcontext(fibre);
    fibre->uc_stack = (stack_t){.ss_sp = block.stacks[thread], .ss_size = STACK_BYTES};
    fibre->uc_link = &block.scheduler;
    makecontext(fibre, run_fibre, 0);
    fibre->uc_stack.ss_size = 0; /* Or AddressSanitizer clears its shadow at every turn. */
    resume(thread);
}

/* If the first thread meets no barrier, the others need no fibres. */
void run_block(const kernel_entry *k, running_thread *now, unsigned threads,
               const uint64_t *parameters) {
    REQUIRE(threads <= MOST_THREADS);
    block.kernel = k;
    block.now = now;
    block.parameters = parameters;
    block.finished = 0;
    block.is_in_fibre = true;
    now->barrier = barrier;
    start(0);
    block.is_in_fibre = !block.finished;
    for (unsigned t = 1; t < threads; t++) {
        now->thread = t;
        block.is_in_fibre ? start(t) : run_fibre();
    }
    while (!block.finished)
        for (unsigned t = 0; t < threads; t++) resume(t);
    REQUIRE(block.finished == threads);
}
