/* Chooses each node's kernel: a generated one or a library's, or else the CPU's. */
#include "backends/gpu/kernels/kernels.h"
#include "ops/adam.h"

static bool (*const families[])(lowering *l) = {
    lower_loop,   lower_matmul, lower_conv,    lower_pool, lower_adam,   lower_join,   lower_take,
    lower_locate, lower_put,    lower_scatter, lower_sort, lower_argmax, lower_cumsum,
};

bool gpu_keeps(device *d, const ir_node *node) { return d->fuses && node->op == &op_fused_adam; }

bool has_empty_operand(const ir_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (!type_count(&node->outputs[i]->type)) return true;
    return ir_has_empty_input(node);
}

bool gpu_lower(device *d, const ir_node *node, arena *a, kernel *out) {
    gpu *g = (gpu *)d;
    bool lowered = false;
    for (size_t i = 0; i < COUNT_OF(families) && !lowered && !has_empty_operand(node); i++) {
        lowering l = {g, node, a, {.env = a->env}, .name = node->op->name};
        bool is_served = gpu_enter(g) && families[i](&l);
        lowered = gpu_leave(g) && is_served && !l.is_beyond_device && lowering_end(&l, out);
        arena_free(&l.scratch);
        if (failed(&a->env->error)) return false;
    }
    return lowered || lower_on_host(g, node, a, out);
}
