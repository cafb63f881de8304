/* The collective operators, on ranks that are threads. A rank that finds a fault leaves an error
 * pending, which run_ranks reports. */
#include "core/trace.h"
#include "ops/collective.h"
#include "support/ranks.h"
#include "support/support.h"

#include <string.h>

static ct_function function_on(ct_context *ct, ct_callback body, const void *user) {
    return ct_function_new(ct, 1, body, (void *)user, NULL);
}

/* ---- Values, against plain loops ---- */

enum { MOST_ELEMENTS = 256 };

/* A box of a tensor with three axes, whose elements follow from their positions. */
typedef struct region {
    ct_range along[3];
} region;

static ct_tensor pattern_in(ct_context *ct, ct_dtype dtype, region r, int times, int plus) {
    double values[MOST_ELEMENTS], *next = values;
    for (int64_t i = r.along[0].start; i < r.along[0].stop; i++)
        for (int64_t j = r.along[1].start; j < r.along[1].stop; j++)
            for (int64_t k = r.along[2].start; k < r.along[2].stop; k++) {
                int64_t value = (7 * i + 3 * j + k) % 11 * times + plus;
                *next++ = (double)(dtype == CT_BOOL ? value % 2 : value);
            }
    int64_t dims[3];
    for (int i = 0; i < 3; i++) dims[i] = r.along[i].stop - r.along[i].start;
    return ct_cast(ct_tensor_new(ct, CT_F64, (ct_dims){dims, 3}, values), dtype);
}

/* Deals the blocks out one by one. */
static ct_range dealt(int64_t size, int64_t blocks, int64_t ranks, int64_t place) {
    ct_range r = {0};
    for (int64_t i = 0; size && i < blocks; i++) {
        r.start += i % ranks < place ? size / blocks : 0;
        r.stop += i % ranks <= place ? size / blocks : 0;
    }
    return r;
}

static bool same_elements(ct_tensor a, ct_tensor b) {
    char types[2][64], bytes[2][8 * MOST_ELEMENTS];
    size_t size = (size_t)ct_count(a) * ct_dtype_size(ct_dtype_of(a));
    return !strcmp(ct_type_text(a, types[0], 64), ct_type_text(b, types[1], 64)) &&
           ct_copy_to(a, bytes[0], size) && ct_copy_to(b, bytes[1], size) &&
           !memcmp(bytes[0], bytes[1], size);
}

typedef enum mode { EAGER, COMPILED, IN_HALVES, IN_FLIGHT, MODES } mode;

typedef struct trial {
    int64_t dims[3];
    ct_dtype dtype;
    const char *over;
    int64_t joined_block, split_block; /* Their lengths, in the modes that can have them. */

    mode mode;
    exchange_attrs attrs;
} trial;

static ct_tensor call_public(ct_tensor x, const exchange_attrs *a, const char *over) {
    if (a->joined < 0 && a->split < 0) return ct_all_reduce(x, a->mesh, over);
    if (a->joined < 0) return ct_reduce_scatter(x, a->mesh, over, a->split - 3);
    if (a->split < 0) return ct_all_gather(x, a->mesh, over, a->joined, a->joined_size);
    return ct_all_to_all(x, a->mesh, over, a->split, a->joined, a->joined_size);
}

static ir_value *lifted(ct_tensor x) {
    object *o = operand_get(x.context, x, "test");
    ir_value *value = trace_lift(x.context, o, "test");
    release(o);
    return value;
}

static ir_node *start(ct_tensor x, const exchange_attrs *a) {
    trace *t = x.context->trace;
    ir_value *value = lifted(x);
    return emit_start_exchange(t->at, &t->token, value, a);
}

static ct_tensor finish(ct_context *ct, const ir_node *started) {
    trace *t = ct->trace;
    return handle_new(ct, trace_wrap(ct, emit_finish_exchange(t->at, &t->token, started)));
}

/* The flips make the exchange's input and result temporaries, which may share their places. */
static ct_value exchange_between_flips(const ct_value *in, void *user) {
    const trial *t = user;
    ct_tensor x = ct_flip(in[0], CT_ALL_AXES);
    ct_tensor y = t->mode == COMPILED ? call_public(x, &t->attrs, t->over)
                                      : finish(x.context, start(x, &t->attrs));
    return ct_flip(y, CT_ALL_AXES);
}

static ct_tensor run_in_mode(trial *t, ct_tensor x) {
    if (t->mode == EAGER) return call_public(x, &t->attrs, t->over);
    ct_function f = ct_jit(function_on(x.context, exchange_between_flips, t));
    return ct_flip(ct_call1(f, ct_flip(x, CT_ALL_AXES)), CT_ALL_AXES);
}

static int64_t blocks_in(const trial *t, int64_t axis, int64_t length) {
    if (axis < 0) return 0;
    return t->mode >= IN_HALVES && length ? t->dims[axis] / length : t->dims[axis];
}

static void check_exchange(ct_mesh *mesh, trial *t, int64_t joined, int64_t split) {
    ct_context *ct = ct_mesh_context(mesh);
    int ranks = (int)ct_mesh_size(mesh, t->over), place = (int)ct_mesh_rank(mesh, t->over);
    const exchange_attrs *a = &t->attrs;
    t->attrs = (exchange_attrs){mesh,
                                t->over ? mesh_find_axis(mesh, t->over) : WHOLE_MESH,
                                joined,
                                joined < 0 ? 0 : t->dims[joined],
                                blocks_in(t, joined, t->joined_block),
                                split,
                                blocks_in(t, split, t->split_block),
                                t->mode == IN_FLIGHT ? 7 : 0};
    region given = {{{0, t->dims[0]}, {0, t->dims[1]}, {0, t->dims[2]}}}, taken = given;
    if (joined >= 0) given.along[joined] = dealt(t->dims[joined], a->joined_blocks, ranks, place);
    if (split >= 0) taken.along[split] = dealt(t->dims[split], a->split_blocks, ranks, place);

    /* Each group has numbers of its own: they grow with its first rank. */
    int stride = 1;
    for (int i = mesh->axes - 1; t->over && i > a->over; i--) stride *= (int)mesh->sizes[i];
    int first = (int)ct_mesh_rank(mesh, NULL) - place * stride;
    bool sums = joined < 0;
    ct_scope scope = ct_scope_open(ct);
    ct_tensor y = run_in_mode(t, pattern_in(ct, t->dtype, given, 1, first + (sums ? place : 0)));
    ct_tensor expected =
        sums ? pattern_in(ct, t->dtype, taken, ranks, ranks * first + ranks * (ranks - 1) / 2)
             : pattern_in(ct, t->dtype, taken, 1, first);
    if (!same_elements(y, expected))
        ct_fail(ct, CT_ERROR_INTERNAL, "%s is wrong in mode %d, joining %d and splitting %d of %s",
                exchange_name(a), t->mode, (int)joined, (int)split, ct_dtype_name(t->dtype));
    ct_scope_close(scope);
}

static void check_every_exchange(ct_mesh *mesh, void *user) {
    trial t = *(const trial *)user;
    for (t.mode = 0; t.mode < MODES; t.mode++) {
        bool sums = t.dtype != CT_BOOL && (t.mode < IN_HALVES || !dtype_is_half(t.dtype));
        for (int joined = sums ? -1 : 0; joined < 3; joined++)
            for (int split = -1; split < 3; split++) check_exchange(mesh, &t, joined, split);
    }
}

TEST(every_exchange_along_every_axis_with_even_uneven_and_empty_shares) {
    for (int ranks = 1; ranks <= 4; ranks++)
        expect_job_ok(
            run_ranks(ranks, NULL, check_every_exchange, &(trial){{2, 4, 5}, .dtype = CT_F32}));
}

TEST(axes_of_size_one_or_zero) {
    trial trials[] = {
        {{1, 6, 1}, .dtype = CT_F64}, {{0, 4, 2}, .dtype = CT_F32}, {{3, 2, 0}, .dtype = CT_F32}};
    for (size_t i = 0; i < COUNT_OF(trials); i++)
        expect_job_ok(run_ranks(3, NULL, check_every_exchange, &trials[i]));
}

TEST(every_type_of_element) {
    for (ct_dtype dtype = CT_BOOL; dtype <= CT_F64; dtype++)
        expect_job_ok(
            run_ranks(2, NULL, check_every_exchange, &(trial){{2, 3, 1}, .dtype = dtype}));
}

TEST(blocks_stay_in_one_piece) {
    expect_job_ok(run_ranks(4, NULL, check_every_exchange,
                            &(trial){{6, 6, 6}, CT_I32, .joined_block = 2, .split_block = 3}));
}

TEST(groups_along_each_axis_of_a_cube) {
    const char *axes[] = {"x", "y", "z", NULL};
    for (size_t i = 0; i < COUNT_OF(axes); i++)
        expect_job_ok(run_ranks(8, "x=2 y=2 z=2", check_every_exchange,
                                &(trial){{3, 2, 2}, CT_F32, .over = axes[i]}));
}

static void gather_equal_parts_and_take_shares(ct_mesh *mesh, void *user) {
    (void)user;
    ct_context *ct = ct_mesh_context(mesh);
    int64_t rank = ct_mesh_rank(mesh, NULL);
    ct_tensor mine =
        pattern_in(ct, CT_I16, (region){{{0, 2}, {2 * rank, 2 * rank + 2}, {0, 1}}}, 1, 0);
    ct_tensor whole = pattern_in(ct, CT_I16, (region){{{0, 2}, {0, 6}, {0, 1}}}, 1, 0);
    RANK_CHECK(ct, same_elements(ct_take_share(whole, mesh, "data", -2), mine));
    RANK_CHECK(ct, ct_dim(ct_take_share(whole, mesh, "data", 0), 0) == (rank < 2));
    RANK_CHECK(ct, traffic_of(mesh)->started[CTI_ALL_GATHER] == 0);
    RANK_CHECK(ct, same_elements(ct_all_gather(mine, mesh, "data", 1, 0), whole));
    RANK_CHECK(ct, traffic_of(mesh)->started[CTI_ALL_GATHER] == 1);
    RANK_CHECK(ct, traffic_of(mesh)->bytes[CTI_ALL_GATHER] == 24);
    /* 256 + 1 + 1 is 256 if each step is rounded to bf16. */
    RANK_CHECK(ct,
               ct_item(ct_all_reduce(ct_scalar(ct, CT_BF16, rank ? 1 : 256), mesh, NULL)) == 258);
}

TEST(equal_parts_need_no_size_and_halves_are_rounded_once) {
    expect_job_ok(run_ranks(3, NULL, gather_equal_parts_and_take_shares, NULL));
}

/* ---- Gradients, against the same function for one process ---- */

enum { RANKS = 3 };
static const int64_t whole_dims[] = {2, 4, 3};

static ct_tensor share_for(ct_tensor x, int64_t axis, int rank) {
    if (axis < 0) return x;
    ct_range r = dealt(whole_dims[axis], whole_dims[axis], RANKS, rank);
    return ct_slice(x, axis, r.start, r.stop);
}

static ct_tensor objective_of(ct_tensor y, int64_t rank) {
    return total(ct_sin(ct_scale(y, 0.3 * (double)(rank + 1))));
}

static ct_value own_objective(const ct_value *in, void *user) {
    const exchange_attrs *a = user;
    return objective_of(call_public(ct_tanh(in[0]), a, NULL), ct_mesh_rank(a->mesh, NULL));
}

static ct_value joint_objective(const ct_value *in, void *user) {
    const exchange_attrs *a = user;
    ct_tensor x[RANKS], sum = ct_scalar(in->context, CT_F64, 0);
    for (int i = 0; i < RANKS; i++) x[i] = ct_tanh(ct_at(in[0], (size_t)i));
    ct_tensor y = a->joined < 0 ? ct_add(ct_add(x[0], x[1]), x[2]) : ct_concat(x, RANKS, a->joined);
    for (int i = 0; i < RANKS; i++) sum = ct_add(sum, objective_of(share_for(y, a->split, i), i));
    return sum;
}

static ct_tensor sines_of(ct_value gradient) {
    if (ct_kind_of(gradient) == CT_KIND_TENSOR) return total(ct_sin(gradient));
    ct_tensor sum = ct_scalar(gradient.context, CT_F64, 0);
    for (size_t i = 0; i < ct_length(gradient); i++)
        sum = ct_add(sum, sines_of(ct_at(gradient, i)));
    return sum;
}

static ct_value sines_of_gradient(const ct_value *in, void *user) {
    return sines_of(ct_call1(ct_grad(*(const ct_function *)user, NULL), in[0]));
}

static ct_value compiled_gradient(ct_function f, ct_value x, int order) {
    return ct_call1(ct_grad(order == 1 ? f : function_on(x.context, sines_of_gradient, &f), NULL),
                    x);
}

static ct_tensor taped_gradient(ct_function f, ct_tensor x, int order, bool compile) {
    ct_backward_options recorded = CT_BACKWARD_DEFAULTS, last = CT_BACKWARD_DEFAULTS;
    recorded.record = true;
    last.compile = compile;
    ct_record(x.context, true);
    x = ct_watch(x);
    ct_tensor y = ct_call1(f, x);
    if (order == 2) y = sines_of(ct_gradients(y, x, &recorded));
    ct_record(x.context, false);
    return ct_gradients(y, x, &last);
}

static bool is_close(ct_tensor a, ct_tensor b) {
    return ct_count(a) == ct_count(b) && ct_item(total(ct_abs(ct_sub(a, b)))) < 1e-12;
}

static void check_gradients(ct_mesh *mesh, int64_t joined, int64_t split) {
    ct_context *ct = ct_mesh_context(mesh);
    size_t rank = (size_t)ct_mesh_rank(mesh, NULL);
    exchange_attrs a = {mesh, .joined = joined, .joined_size = joined < 0 ? 0 : whole_dims[joined],
                        .split = split};
    ct_tensor x[RANKS];
    for (int i = 0; i < RANKS; i++) {
        ct_tensor whole = pattern_in(ct, CT_F64, (region){{{0, 2}, {0, 4}, {0, 3}}}, i + 1, -5);
        x[i] = share_for(ct_scale(whole, 0.05), joined, i);
    }
    ct_function own = function_on(ct, own_objective, &a),
                joint = function_on(ct, joint_objective, &a);
    for (int order = 1; order <= 2; order++) {
        ct_tensor expected = ct_at(compiled_gradient(joint, ct_tuple(ct, x, RANKS), order), rank);
        RANK_CHECK(ct, is_close(compiled_gradient(own, x[rank], order), expected));
        RANK_CHECK(ct, is_close(taped_gradient(own, x[rank], order, false), expected));
        RANK_CHECK(ct, is_close(taped_gradient(own, x[rank], order, true), expected));
        RANK_CHECK(ct, is_close(taped_gradient(ct_jit(own), x[rank], order, false), expected));
    }
}

static void check_every_gradient(ct_mesh *mesh, void *user) {
    (void)user;
    for (int joined = -1; joined < 2; joined++)
        for (int split = -1; split < 2; split++) check_gradients(mesh, joined, split);
}

TEST(two_derivatives_are_those_of_the_sum_of_the_objectives) {
    expect_job_ok(run_ranks(RANKS, NULL, check_every_gradient, NULL));
}

/* ---- Programs ---- */

static ct_tensor rank_of(const ct_mesh *mesh) {
    return ct_scalar(ct_mesh_context(mesh), CT_F64, (double)ct_mesh_rank(mesh, NULL));
}

/* The two sums have equal inputs on rank 0 alone, and the product is empty on rank 2 alone. */
static ct_value tempting_program(const ct_value *in, void *user) {
    const ct_mesh *mesh = user;
    ct_context *ct = in->context;
    ct_tensor ranks = ct_all_reduce(rank_of(mesh), mesh, NULL);
    ct_tensor zero = ct_all_reduce(ct_scalar(ct, CT_F64, 0), mesh, NULL);
    RANK_CHECK(ct, !ct_evaluate(ranks, 1).context);
    ct_tensor large = ct_all_reduce(ct_exp(in[0]), mesh, NULL);
    return ct_pair(ct_add(ranks, zero), ct_pair(large, ct_reduce_scatter(in[0], mesh, NULL, 0)));
}

static void run_tempting_program(ct_mesh *mesh, void *user) {
    (void)user;
    ct_context *ct = ct_mesh_context(mesh);
    ct_value y = ct_call1(ct_jit(function_on(ct, tempting_program, mesh)),
                          ct_full(ct, CT_F64, CT_DIMS(2, 64), 0));
    RANK_CHECK(ct, ct_item(ct_at(y, 0)) == 3);
    RANK_CHECK(ct, ct_item(total(ct_at(ct_at(y, 1), 0))) == 3 * 128);
}

TEST(collectives_are_not_folded_merged_or_run_early) {
    expect_job_ok(run_ranks(3, NULL, run_tempting_program, NULL));
}

static ct_value mix_step(const ct_value *in, void *user) {
    return ct_pair(ct_add(ct_all_reduce(ct_mul(in[0], rank_of(user)), user, NULL), in[0]), CT_NONE);
}

static ct_value mix_three_times(const ct_value *in, void *user) {
    ct_scan_options o = CT_SCAN_DEFAULTS;
    o.length = 3;
    return ct_at(ct_scan(ct_function_new(in->context, 2, mix_step, user, NULL), in[0], CT_NONE, &o),
                 0);
}

static void differentiate_loop(ct_mesh *mesh, void *user) {
    (void)user;
    ct_context *ct = ct_mesh_context(mesh);
    ct_value y = ct_call1(ct_value_and_grad(function_on(ct, mix_three_times, mesh), NULL),
                          ct_scalar(ct, CT_F64, 1));
    /* A step takes x to x + sum(rank x), and a cotangent to g + rank sum(g). */
    RANK_CHECK(ct, ct_item(ct_at(y, 0)) == 64);
    RANK_CHECK(ct, ct_item(ct_at(y, 1)) == 1 + (3 + 12 + 48) * ct_item(rank_of(mesh)));
}

TEST(a_loop_may_hold_collectives) { expect_job_ok(run_ranks(3, NULL, differentiate_loop, NULL)); }

/* The backward pass needs all eight weights, which take 16 kB each. */
static ct_value deep_program(const ct_value *in, void *user) {
    ct_tensor x = in[0];
    for (int i = 0; i < 8; i++) {
        ct_tensor w = ct_full(x.context, CT_F32, CT_DIMS(64, 64), i + 2);
        x = ct_tanh(
            ct_matmul(x, user ? ct_all_reduce(w, user, NULL) : ct_cumsum(w, 0, false, false)));
    }
    return total(x);
}

TEST(a_budget_repeats_no_collective) {
    ct_tensor x = ct_full(cx, CT_F32, CT_DIMS(1, 64), 0);
    ct_jit_options o = CT_JIT_DEFAULTS;
    o.memory_budget = 100000;
    ct_compile(ct_jit_with(ct_grad(function_on(cx, deep_program, NULL), NULL), &o), &x, 1);
    expect_ok(cx);
    ct_mesh *mesh = ct_mesh_new(cx, "data=2");
    ct_compile(ct_jit_with(ct_grad(function_on(cx, deep_program, mesh), NULL), &o), &x, 1);
    expect_error(CT_ERROR_LIMIT, "cannot be met");
}

static ct_value overlapped_sums(const ct_value *in, void *user) {
    ct_context *ct = in->context;
    exchange_attrs a = {user, WHOLE_MESH, .joined = -1, .split = -1, .tag = 1}, b = a;
    b.tag = 2;
    ct_tensor x = ct_square(in[0]);
    const ir_node *first = start(x, &a), *second = start(ct_neg(x), &b);
    ct_tensor later = finish(ct, second);
    return ct_add(ct_mul(finish(ct, first), later), x);
}

static void overlap_sums(ct_mesh *mesh, void *user) {
    (void)user;
    ct_context *ct = ct_mesh_context(mesh);
    ct_tensor x = ct_shift(rank_of(mesh), 1);
    ct_all_reduce(x, mesh, NULL);
    RANK_CHECK(ct, traffic_of(mesh)->polls == 0);
    ct_tensor y = ct_call1(ct_jit(function_on(ct, overlapped_sums, mesh)), x);
    RANK_CHECK(ct, ct_item(y) == ct_item(ct_square(x)) - 25);
    RANK_CHECK(ct, traffic_of(mesh)->most_in_flight == 2 && traffic_of(mesh)->polls > 0);
}

TEST(exchanges_overlap_and_only_then_is_the_transport_polled) {
    expect_job_ok(run_ranks(2, NULL, overlap_sums, NULL));
}

/* Each rank passes its state, and then nothing, to the next one of a ring. */
static ct_value pass_on(const ct_value *in, void *user) {
    const ct_mesh *mesh = user;
    ct_context *ct = in->context;
    trace *t = ct->trace;
    int64_t place = ct_mesh_rank(mesh, "ring");
    ir_value *sent[] = {lifted(in[0]), lifted(ct_full(ct, CT_F32, CT_DIMS(0), 0))}, *got = NULL;
    for (int i = 0; i < 2; i++)
        emit_send(t->at, &t->token, sent[i], &(message_attrs){mesh, 0, (place + 1) % 3, i});
    for (int i = 1; i >= 0; i--)
        got = emit_receive(t->at, &t->token, &sent[i]->type,
                           &(message_attrs){mesh, 0, (place + 2) % 3, i});
    return ct_pair(handle_new(ct, trace_wrap(ct, got)), CT_NONE);
}

static ct_value pass_on_twice(const ct_value *in, void *user) {
    ct_scan_options o = CT_SCAN_DEFAULTS;
    o.length = 2;
    return ct_at(ct_scan(ct_function_new(in->context, 2, pass_on, user, NULL), in[0], CT_NONE, &o),
                 0);
}

static void run_ring(ct_mesh *mesh, void *user) {
    (void)user;
    ct_context *ct = ct_mesh_context(mesh);
    ct_tensor y = ct_call1(ct_jit(function_on(ct, pass_on_twice, mesh)), rank_of(mesh));
    RANK_CHECK(ct, ct_item(y) == (double)((ct_mesh_rank(mesh, NULL) + 2) % 6));
    RANK_CHECK(ct, traffic_of(mesh)->started[CTI_SEND] == 4);
}

TEST(messages_are_paired_by_tag_in_a_loop) {
    expect_job_ok(run_ranks(6, "ring=3 other=2", run_ring, NULL));
}

static ct_value sum_and_scatter(const ct_value *in, void *user) {
    ct_context *ct = in->context;
    exchange_attrs a = {user, WHOLE_MESH, .joined = -1, .split = -1, .tag = 1}, b = a;
    b.tag = 0;
    ct_tensor x = finish(ct, start(finish(ct, start(ct_exp(in[0]), &a)), &b));
    return ct_reduce_scatter(ct_all_reduce(x, user, NULL), user, NULL, 0);
}

TEST(exchanges_work_in_place_and_can_be_explained) {
    enum { BYTES = 1 << 16 };
    ct_function f = function_on(cx, sum_and_scatter, ct_mesh_new(cx, "data=4"));
    ct_tensor x = ct_full(cx, CT_F32, CT_DIMS(BYTES / 4), 0);
    ct_report report = ct_explain(f, &x, 1, NULL);
    assert_in_range(ct_report_figure(report, "arena_bytes"), BYTES, BYTES + 1024);
    for (ct_report_format format = CT_REPORT_TEXT; format < CT_REPORT_TRACE; format++)
        assert_true(*ct_report_text(report, format));
    assert_non_null(strstr(ct_report_text(report, CT_REPORT_JSON), "reduce_scatter"));
}

/* ---- Errors ---- */

static ct_value sum_of_taken(const ct_value *in, void *user) {
    ct_tensor row = ct_take(ct_full(in->context, CT_F32, CT_DIMS(2), 0), in[0], 0);
    return ct_all_reduce(row, user, NULL);
}

static void index_by_rank(ct_mesh *mesh, void *user) {
    (void)user;
    ct_call1(ct_jit(function_on(ct_mesh_context(mesh), sum_of_taken, mesh)),
             ct_cast(rank_of(mesh), CT_I32));
}

TEST(a_plan_that_fails_on_one_rank_ends_the_job) {
    expect_job_end(run_ranks(3, NULL, index_by_rank, NULL), true, "rank 2 failed: take");
}

TEST(bad_arguments_are_named) {
    ct_mesh *mesh = ct_mesh_new(cx, "data=2 model=3");
    ct_tensor x = VECTOR(CT_F32, 1, 2);
    ct_all_reduce(x, mesh, "stage");
    expect_error(CT_ERROR_ARGUMENT,
                 "all_reduce: the mesh has no axis \"stage\"; it has data, model");
    ct_all_reduce(x, NULL, NULL);
    expect_error(CT_ERROR_ARGUMENT, "all_reduce: the mesh is missing");
    ct_all_reduce(CT_NONE, mesh, NULL);
    expect_error(CT_ERROR_HANDLE, "all_reduce");
    ct_reduce_scatter(VECTOR(CT_BOOL, 1, 0), mesh, NULL, 0);
    expect_error(CT_ERROR_ARGUMENT, "reduce_scatter: cannot sum bool[2]");
    ct_take_share(x, mesh, NULL, 1);
    expect_error(CT_ERROR_ARGUMENT, "take_share: f32[2] has no axis 1");
    ct_all_gather(x, mesh, "model", 0, 7);
    expect_error(CT_ERROR_ARGUMENT, "all_gather: this rank's share of 7 positions is 3, but");
    ct_all_to_all(x, mesh, "model", 0, 0, -1);
    expect_error(CT_ERROR_ARGUMENT, "all_to_all: the size -1 is negative");

    ct_context *other = ct_context_new(NULL);
    ct_all_reduce(x, ct_mesh_new(other, NULL), NULL);
    expect_error(CT_ERROR_ARGUMENT, "the mesh belongs to another context");
    ct_context_free(other);
}

TEST(a_mesh_with_no_transport_compiles_but_does_not_run) {
    ct_mesh *mesh = ct_mesh_new(cx, "data=1024");
    ct_function f = ct_jit(function_on(cx, overlapped_sums, mesh));
    ct_tensor x = VECTOR(CT_F32, 1, 2);
    ct_compile(f, &x, 1);
    expect_ok(cx);
    ct_call1(f, x);
    expect_error(CT_ERROR_ARGUMENT, "1024 ranks has no transport, so it can only be planned for");
    EXPECT(ct_all_reduce(x, ct_mesh_new(cx, NULL), NULL), 1, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(every_exchange_along_every_axis_with_even_uneven_and_empty_shares),
        CASE(axes_of_size_one_or_zero),
        CASE(every_type_of_element),
        CASE(blocks_stay_in_one_piece),
        CASE(groups_along_each_axis_of_a_cube),
        CASE(equal_parts_need_no_size_and_halves_are_rounded_once),
        CASE(two_derivatives_are_those_of_the_sum_of_the_objectives),
        CASE(collectives_are_not_folded_merged_or_run_early),
        CASE(a_loop_may_hold_collectives),
        CASE(a_budget_repeats_no_collective),
        CASE(exchanges_overlap_and_only_then_is_the_transport_polled),
        CASE(messages_are_paired_by_tag_in_a_loop),
        CASE(exchanges_work_in_place_and_can_be_explained),
        CASE(a_plan_that_fails_on_one_rank_ends_the_job),
        CASE(bad_arguments_are_named),
        CASE(a_mesh_with_no_transport_compiles_but_does_not_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
