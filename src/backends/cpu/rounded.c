/* Without instructions for bf16, rounding only costs time. It is done all the same, so that any
 * machine can show what mixed precision does to a model. */
#include "backends/cpu/rounded.h"

#include "base/half.h"
#include "base/parallel.h"
#include "base/util.h"
#include "ir/op.h"

enum { OPERANDS = 2, LEAST_SHARE = 1 << 15 };

typedef struct plan {
    kernel product;
    int buffer_count, tasks;
    int64_t counts[OPERANDS];
    size_t copies[OPERANDS]; /* Their places in scratch memory, after the product's own. */
} plan;

typedef struct job {
    const plan *plan;
    void *const *from, *const *to;
} job;

static void round_share(void *arg, int task) {
    const job *j = arg;
    for (int operand = 0; operand < OPERANDS; operand++) {
        const float *from = j->from[operand];
        float *to = j->to[operand];
        int64_t count = j->plan->counts[operand], end = part_start(count, j->plan->tasks, task + 1);
        for (int64_t i = part_start(count, j->plan->tasks, task); i < end; i++)
            to[i] = bf16_operand(from[i]);
    }
}

static void run(const void *params, const launch *l) {
    const plan *p = params;
    void *buffers[OP_MAX_INPUTS + OP_MAX_OUTPUTS];
    for (int i = 0; i < p->buffer_count; i++)
        buffers[i] = i < OPERANDS ? (char *)l->scratch + p->copies[i] : l->buffers[i];
    parallel_run(p->tasks, round_share, &(job){p, l->buffers, buffers});
    p->product.run(p->product.params, &(launch){.buffers = buffers, .scratch = l->scratch});
}

bool lower_rounded(const cpu_device *cpu, const matmul_problem *problem, arena *a, kernel *out) {
    if (cpu->level->bf16_matmul) return cpu->level->bf16_matmul(problem, cpu->threads, a, out);
    plan *p = ARENA_NEW(a, plan, 1);
    if (!p || !cpu->level->f32->matmul(problem, cpu->threads, a, &p->product)) return false;
    p->buffer_count = product_buffers(problem->epilogue);
    p->counts[0] = problem->batch * problem->m * problem->k;
    p->counts[1] = problem->batch * problem->k * problem->n;
    p->tasks = (int)min_i64(cpu->threads, ceil_div(p->counts[0] + p->counts[1], LEAST_SHARE));
    size_t bytes = p->product.scratch_bytes;
    for (int i = 0; i < OPERANDS; i++) {
        p->copies[i] = align_up(bytes, CACHE_LINE);
        bytes = p->copies[i] + (size_t)p->counts[i] * sizeof(float);
    }
    *out = (kernel){.name = "rounded_matmul", .run = run, .params = p, .scratch_bytes = bytes};
    return true;
}
