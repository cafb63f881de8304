/* Chooses each node's kernel: a tuned one if there is one, and else the operator's own. */
#include "backends/cpu/cpu.h"
#include "backends/cpu/join.h"
#include "backends/cpu/plain.h"
#include "backends/cpu/rounded.h"
#include "backends/cpu/rows.h"
#include "backends/cpu/tile.h"
#include "base/util.h"
#include "ops/adam.h"
#include "ops/attention.h"
#include "ops/row_fusions.h"

static bool lower_tuned(const cpu_device *cpu, const ir_node *node, epilogue after, arena *a,
                        kernel *out) {
    const float_kernels *kernels = kernels_for(cpu->level, node->outputs[0]->type.dtype);
    if (!kernels) return lower_plain(cpu, node, a, out);
    if (node->op == &op_matmul) {
        matmul_problem matmul =
            matmul_problem_of(&node->inputs[0]->type, &node->inputs[1]->type, node->attrs);
        matmul.epilogue = after;
        if (((const matmul_attrs *)node->attrs)->bf16) return lower_rounded(cpu, &matmul, a, out);
        return kernels->matmul(&matmul, cpu->threads, a, out);
    }
    if (node->op == &op_pack_right || node->op == &op_packed_matmul) {
        matmul_problem matmul = packed_problem_of(node);
        matmul.epilogue = after;
        return (matmul.packed_b ? kernels->matmul : kernels->pack_right)(&matmul, cpu->threads, a,
                                                                         out);
    }
    attention_problem attention;
    if (attention_problem_of(node, &attention))
        return kernels->attention(&attention, cpu->threads, a, out);
    conv_problem conv;
    if (conv_problem_of(node, &conv)) {
        conv.epilogue = after;
        conv.winograd = node->parent->module->winograd;
        return kernels->conv(&conv, cpu->threads, a, out);
    }
    pool_problem pool;
    if (pool_problem_of(node, &pool)) return kernels->pool(&pool, cpu->threads, a, out);
    return lower_plain(cpu, node, a, out);
}

static bool lower_adam(const cpu_device *cpu, const ir_node *node, arena *a, kernel *out) {
    const adam_attrs *attrs = node->attrs;
    int64_t *lengths = ARENA_NEW(a, int64_t, attrs->updates);
    for (int64_t i = 0; lengths && i < attrs->updates; i++)
        lengths[i] = type_count(&node->outputs[i * ADAM_OUTPUTS]->type);
    const float_kernels *kernels = kernels_for(cpu->level, node->outputs[0]->type.dtype);
    return lengths && kernels->adam(&(adam_problem){*attrs, lengths}, cpu->threads, a, out);
}

/* Few queries do not repay packing the keys. A note holds a count of keys in a float, and a head's
 * depth is summed in one piece. */
static bool suits_tiles(const ir_node *node) {
    enum { FEWEST_QUERIES = 8, MOST_KEYS = 1 << 23, GREATEST_DEPTH = 512 };
    attention_problem p;
    return attention_problem_of(node, &p) && !ir_has_empty_input(node) &&
           p.queries >= FEWEST_QUERIES && p.keys <= MOST_KEYS &&
           max_i64(p.depth, p.value_depth) <= GREATEST_DEPTH;
}

bool cpu_keeps(device *d, const ir_node *node) {
    return ((const cpu_device *)d)->level && (node->op == &op_fused_adam || suits_tiles(node));
}

int64_t cpu_packed_size(device *d, const ir_node *matmul) {
    /* A taller product hides its packing, and a narrower one is quicker as dot products. */
    enum { MOST_ROWS = 256, FEWEST_COLUMNS = 8 };
    const cpu_level *level = ((const cpu_device *)d)->level;
    const ir_type *a = &matmul->inputs[0]->type, *b = &matmul->inputs[1]->type;
    const float_kernels *kernels = level ? kernels_for(level, a->dtype) : NULL;
    matmul_problem p = matmul_problem_of(a, b, matmul->attrs);
    bool pays = kernels && !((const matmul_attrs *)matmul->attrs)->bf16 && p.m <= MOST_ROWS &&
                p.n >= FEWEST_COLUMNS;
    return pays ? kernels->packed_right_size(&p) : 0;
}

bool cpu_lower(device *d, const ir_node *node, arena *a, kernel *out) {
    const cpu_device *cpu = (cpu_device *)d;
    if (!cpu->level || ir_has_empty_input(node)) return lower_plain(cpu, node, a, out);
    if (node->op == &op_fused_loop) return tile_lower(cpu, node, a, out);
    if (is_joining(node)) return lower_joining(cpu, node, a, out);
    if (node->op == &op_fused_adam) return lower_adam(cpu, node, a, out);
    if (node->op == &op_pooled_take) return lower_pooled_take(cpu, node, a, out);
    if (node->op == &op_last_positions) return lower_last_positions(cpu, node, a, out);
    if (node->op != &op_fused_product) return lower_tuned(cpu, node, (epilogue){0}, a, out);
    const ir_node *product = ir_region_of(node, 0)->first;
    return lower_tuned(cpu, product, epilogue_of(node), a, out);
}
