/* What the ranks of a parallel run do together. With no mesh, there is one rank.
 *
 * Every exchange opens with cti_mesh_agree, or with the like in a parallel call. A rank that has
 * failed takes part in none until leave_ranks, and so meets the others at their next one. That ends
 * the job, unless they have all failed. */
#include "tune/setup.h"

#include <cotan-private/transport.h>

bool join_ranks(setup *s, const ct_mesh *mesh) {
    if (mesh && ct_mesh_context(mesh) != s->ct)
        ct_fail(s->ct, CT_ERROR_ARGUMENT, "tune: the mesh belongs to another context");
    else
        s->mesh = mesh;
    if (!is_first_rank(s)) s->task.options.note = NULL;
    ct_mesh_size(s->mesh, ROWS_AXIS); /* It must have that axis. */
    return !ct_failed(s->ct);
}

void leave_ranks(const setup *s) {
    if (s->mesh) cti_mesh_agree(s->mesh, "the end of training");
}

bool is_first_rank(const setup *s) { return ct_mesh_rank(s->mesh, NULL) == 0; }

bool ranks_meet(const setup *s, const char *what) {
    return !ct_failed(s->ct) && (!s->mesh || cti_mesh_agree(s->mesh, what));
}

bool on_any_rank(const setup *s, bool yes, const char *what) {
    if (!ranks_meet(s, what)) return false;
    return s->mesh ? ct_item(ct_all_reduce(ct_scalar(s->ct, CT_I64, yes), s->mesh, NULL)) > 0 : yes;
}

ct_tensor sum_over_shares(const setup *s, ct_tensor x) {
    return s->mesh && ranks_meet(s, "counting a batch") ? ct_all_reduce(x, s->mesh, ROWS_AXIS) : x;
}

bool make_whole(const setup *s, ct_value model) {
    if (!s->mesh || ct_failed(s->ct)) return !ct_failed(s->ct);
    ct_scope scope = ct_scope_open(s->ct);
    ct_value variables = ct_variables(model);
    bool whole = ranks_meet(s, "gathering the variables") && ct_unshard(variables);
    ct_scope_close(scope);
    return whole;
}

ct_function on_ranks(const setup *s, ct_function f, ct_parallel_options options) {
    options.shares = true;
    return s->mesh ? ct_parallel(f, s->mesh, &options) : f;
}
