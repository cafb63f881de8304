#include "autodiff/reverse.h"
#include "passes/pass.h"

/* What stands inside the region for each of the node's inputs: a parameter, or the variable's one
 * read. A variable that is never read before it is assigned has none. */
static ir_value **inner_inputs(pass_state *p, const ir_node *node) {
    const ir_region *r = node->regions[0];
    ir_value **inner = ARENA_NEW(&p->scratch, ir_value *, node->input_count);
    ir_value **read_of = ARENA_NEW(&p->scratch, ir_value *, p->module->value_count);
    if (!inner || !read_of) return NULL;
    IR_EACH_NODE (n, r)
        if (n->op == &op_read) read_of[n->inputs[1]->id] = n->outputs[1];
    for (int i = 0; i < node->input_count; i++)
        inner[i] = i < r->params.count ? ir_param(r, i) : read_of[node->inputs[i]->id];
    return inner;
}

/* The region is differentiated before its parameters give way to the node's inputs. So a value that
 * is both an input and a capture counts only as the input, and nested gradients stay apart. */
static void expand(pass_state *p, ir_node *node) {
    ir_region *r = node->regions[0];
    /* With assignments forwarded to later reads, a gradient flows through a variable. */
    promote_variables(p, r);
    ir_refresh_all(r);
    ir_value **inner = inner_inputs(p, node);
    ir_value **gradients = ARENA_NEW(&p->scratch, ir_value *, node->input_count);
    if (ct_failed(p->ct) ||
        !append_backward(p->ct, r, ir_result(r, 1), inner, node->input_count, gradients))
        return;

    IR_EACH_NODE (n, r) ir_move(n, ir_before(node));
    for (int i = 0; i < r->params.count; i++) ir_replace(ir_param(r, i), node->inputs[i]);
    for (int i = 0; i < r->results.count; i++) ir_replace(node->outputs[i], ir_result(r, i));
    for (int i = 1; i < node->input_count; i++) {
        ir_value *out = node->outputs[i + 1];
        ir_replace(out, gradients[i] ? gradients[i] : emit_zeros(ir_before(node), &out->type));
    }
    ir_remove(node);
    p->changed = true;
}

static void expand_region(pass_state *p, ir_region *r) {
    IR_EACH_NODE (node, r) {
        for (int i = 0; i < node->op->regions; i++) expand_region(p, node->regions[i]);
        if (ct_failed(p->ct)) return;
        if (node->op != &op_grad) continue;
        ir_refresh(node);
        expand(p, node);
        arena_free(&p->scratch);
    }
}

static void run(pass_state *p) { expand_region(p, p->module->main); }

const pass pass_expand_grad = {.name = "expand_grad", .run = run};
