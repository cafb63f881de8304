/* ct_vmap: axes and structures, derivatives, control flow, effects and errors. */
#include "support/failing.h"
#include "support/mapped.h"
#include "support/passes.h"
#include "support/taped.h"

#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 5 };
static const double tolerance = 1e-11;

static ct_tensor draw(uint64_t seed, ct_dims dims) {
    return random_tensor(cx, &seed, CT_F64, dims, -1, 1);
}

static ct_function vmap_with(ct_function f, ct_dims axes, int64_t result_axis) {
    return ct_vmap(f, &(ct_vmap_options){sizeof(ct_vmap_options), axes, result_axis});
}

/* Returns the IR, as it is before fusion. */
static char *expect_loop(ct_function f, unsigned mapped, const ct_value *args) {
    char *ir;
    expect_close(call_and_dump(vmap_over(f, mapped), args, "clean_up", &ir),
                 loop_over(f, mapped, args), tolerance, "vmap");
    return ir;
}

static void expect_vectorized(ct_function f, unsigned mapped, const ct_value *args) {
    char *ir = expect_loop(f, mapped, args);
    assert_null(strstr(ir, "length=5,"));
    free(ir);
}

typedef struct mapped_function {
    ct_function f;
    unsigned mapped;
} mapped_function;

static ct_value total_of_samples(const ct_value *args, void *user) {
    const mapped_function *m = user;
    return total(ct_sin(ct_call(vmap_over(m->f, m->mapped), args, ct_arity(m->f))));
}

static ct_value total_by_loop(const ct_value *args, void *user) {
    const mapped_function *m = user;
    return total(ct_sin(loop_over(m->f, m->mapped, args)));
}

/* For a function with one number as its result: itself, its gradient for each sample, and the
 * gradient of all samples together. */
static void expect_all_orders(ct_function f, unsigned mapped, const ct_value *args) {
    size_t arity = ct_arity(f);
    expect_vectorized(f, mapped, args);
    expect_vectorized(grad_wrt(f, CT_WRT_ARGUMENTS), mapped, args);
    mapped_function m = {f, mapped};
    ct_function whole = function_of(arity, total_of_samples, &m);
    expect_close(
        ct_call(grad_wrt(whole, CT_WRT_ARGUMENTS), args, arity),
        ct_call(grad_wrt(function_of(arity, total_by_loop, &m), CT_WRT_ARGUMENTS), args, arity),
        tolerance, "the gradient of a vmap");
    expect_tape_agrees(whole, args, EVERY_MODE, 1, tolerance, "a vmap on the tape");
}

/* ---- Axes and structures ---- */

static ct_value dot(const ct_value *args, void *user) {
    (void)user;
    return total(ct_mul(args[0], args[1]));
}

static ct_value difference(const ct_value *args, void *user) {
    (void)user;
    return ct_sub(args[0], args[1]);
}

TEST(each_argument_and_the_result_have_an_axis) {
    ct_tensor x = tensor_of(CT_F64, CT_DIMS(2, 3), NUMBERS(1, 2, 3, 4, 5, 6));
    ct_function f = function_of(2, dot, NULL), g = function_of(2, difference, NULL);
    EXPECT(call2(ct_vmap(f, NULL), x, x), 14, 77);
    EXPECT(call2(vmap_with(f, CT_DIMS(1, -1), 0), x, x), 17, 29, 45);
    EXPECT(call2(vmap_with(f, CT_DIMS(CT_UNMAPPED, 1), 0), VECTOR(CT_F64, 10, 1), x), 14, 25, 36);
    ct_tensor y = call2(vmap_with(g, CT_DIMS(0, CT_UNMAPPED), -1), x, VECTOR(CT_F64, 1, 0, 0));
    expect_type(y, "f64[3,2]");
    EXPECT(y, 0, 3, 2, 5, 3, 6);
}

TEST(two_vmaps_give_every_pair) {
    ct_function inner = vmap_over(function_of(2, difference, NULL), 2);
    char *ir;
    ct_tensor args[] = {VECTOR(CT_I32, 10, 20), VECTOR(CT_I32, 1, 2, 3)};
    ct_tensor pairs = call_and_dump(vmap_over(inner, 1), args, "clean_up", &ir);
    expect_type(pairs, "i32[2,3]");
    EXPECT(pairs, 9, 8, 7, 19, 18, 17);
    assert_int_equal(count_nodes(ir, "scan"), 0);
    free(ir);
}

static ct_value rearrange(const ct_value *args, void *user) {
    ct_tensor a = ct_get(args[0], "a"), b = ct_at(ct_get(args[0], "b"), 0);
    ct_value items[] = {ct_call1(args[1], ct_add(a, b)), ct_scalar_like(a, 7), *(ct_value *)user};
    return ct_dict(cx, (const char *[]){"sum", "constant", "variable"}, items, 3);
}

TEST(containers_closures_and_variables_are_mapped_leaf_by_leaf) {
    ct_variable v = ct_variable_new("v", VECTOR(CT_F64, 10, 20));
    ct_value items[] = {VECTOR(CT_F64, 1, 2), ct_list(cx, (ct_value[]){v, CT_NONE}, 2)};
    ct_value from =
        ct_bind(function_of(2, difference, NULL), (ct_value[]){VECTOR(CT_F64, 100, 200)}, 1);
    ct_function f = ct_vmap(function_of(2, rearrange, &v), NULL);
    ct_value tree = ct_dict(cx, (const char *[]){"a", "b"}, items, 2),
             result = call2(f, tree, from);
    EXPECT(ct_get(result, "sum"), 89, 178);
    EXPECT(ct_get(result, "constant"), 7, 7);
    assert_true(ct_same(ct_get(result, "variable"), v));
    ct_assign(v, VECTOR(CT_F64, 0, 0));
    EXPECT(ct_get(call2(f, tree, from), "sum"), 99, 198);
}

static ct_value dot_with_captured(const ct_value *args, void *user) {
    return dot((ct_value[]){ct_sin(args[0]), *(const ct_value *)user}, NULL);
}

static ct_value map_with_capture(const ct_value *args, void *user) {
    (void)user;
    ct_tensor captured = ct_exp(args[1]);
    ct_function f = ct_jit(function_of(1, dot_with_captured, &captured));
    return total(ct_call1(ct_vmap(f, NULL), args[0]));
}

TEST(a_mapped_function_may_capture_traced_values) {
    ct_function f = function_of(2, map_with_capture, NULL);
    ct_tensor x = draw(1, CT_DIMS(4, 3)), w = draw(2, CT_DIMS(3));
    expect_close(call2(ct_jit(f), x, w), total(ct_mul(ct_sin(x), ct_exp(w))), tolerance,
                 "captured");
    expect_derivatives(f, (ct_value[]){x, w}, 2, "captured");
    expect_all_orders(f, 2, (ct_value[]){x, draw(3, CT_DIMS(SAMPLES, 3))});
}

TEST(there_may_be_one_sample_or_none) {
    ct_function f = ct_vmap(grad_wrt(function_of(2, dot, NULL), 0), NULL);
    expect_type(call2(f, draw(1, CT_DIMS(0, 3)), draw(2, CT_DIMS(0, 3))), "f64[0,3]");
    ct_tensor y = draw(2, CT_DIMS(1, 3));
    expect_close(call2(f, draw(1, CT_DIMS(1, 3)), y), y, 0, "one sample");
}

static ct_value through_eight_axes(const ct_value *args, void *user) {
    (void)user;
    return total(ct_sin(ct_reshape(args[0], CT_DIMS(1, 1, 1, 1, 1, 1, 1, 2))));
}

TEST(a_value_with_no_room_for_an_axis_keeps_the_loop) {
    free(expect_loop(function_of(1, through_eight_axes, NULL), 1,
                     (ct_value[]){draw(1, CT_DIMS(SAMPLES, 2))}));
}

static ct_value noise(const ct_value *args, void *user) {
    (void)user;
    return ct_random_normal(args[0], CT_F64, CT_DIMS(3));
}

TEST(each_key_draws_what_it_would_alone) {
    ct_tensor keys = ct_key_fold(ct_key(cx, 1), ct_iota(cx, CT_DIMS(SAMPLES)));
    expect_vectorized(function_of(1, noise, NULL), 1, &keys);
}

/* (queries, keys and values, mask) */
static ct_value attend(const ct_value *args, void *user) {
    (void)user;
    ct_attention_options options = CT_ATTENTION_DEFAULTS;
    options.mask = args[2];
    return total(ct_sin(ct_attention(args[0], args[1], ct_cos(args[1]), &options)));
}

TEST(attention_takes_a_mask_for_each_sample_or_for_all) {
    ct_function f = function_of(3, attend, NULL);
    ct_tensor q = draw(1, CT_DIMS(SAMPLES, 2, 9, 3)), k = draw(2, CT_DIMS(1, 4, 3));
    expect_all_orders(f, 1, (ct_value[]){q, k, draw(3, CT_DIMS(9, 4))});
    expect_all_orders(f, 4,
                      (ct_value[]){draw(1, CT_DIMS(2, 9, 3)), k, draw(3, CT_DIMS(SAMPLES, 4))});
}

/* ---- Gradients for each sample ---- */

typedef struct network {
    ct_variable filter, first, second;
    ct_function head; /* Of the logits. */
} network;

/* (image, label) */
static ct_value network_loss(const ct_value *args, void *user) {
    const network *n = user;
    ct_tensor x = ct_relu(ct_conv(ct_unsqueeze(args[0], 0), n->filter, NULL));
    x = ct_tanh(ct_matmul(ct_reshape(x, CT_DIMS(-1)), n->first));
    return ct_cross_entropy(ct_call1(n->head, ct_matmul(n->second, x)), args[1], NULL);
}

static ct_value sine(const ct_value *args, void *user) {
    (void)user;
    return ct_sin(args[0]);
}

static ct_value square(const ct_value *args, void *user) {
    (void)user;
    return ct_square(args[0]);
}

static ct_value sine_or_square(const ct_value *args, void *user) {
    ct_tensor is_positive = ct_greater(total(args[0]), ct_scalar_like(args[0], 0));
    return ct_if(is_positive, function_of(1, sine, user), function_of(1, square, user), args[0]);
}

static char *check_network(ct_function head) {
    network n = {ct_parameter_new("filter", draw(1, CT_DIMS(2, 2, 2, 3))),
                 ct_parameter_new("first", draw(2, CT_DIMS(27, 7))),
                 ct_parameter_new("second", draw(3, CT_DIMS(4, 7))), head};
    ct_function gradient = grad_wrt(ct_jit(function_of(2, network_loss, &n)), CT_WRT_PARAMETERS);
    ct_tensor batch[] = {draw(4, CT_DIMS(SAMPLES, 4, 4, 2)), VECTOR(CT_I32, 0, 3, 1, 1, 2)};
    ct_value pairs = ct_call(ct_vmap(gradient, NULL), batch, 2);
    assert_true(ct_same(ct_at(ct_at(pairs, 1), 0), n.first));
    expect_type(ct_at(ct_at(pairs, 1), 1), "f64[5,27,7]");

    char *ir = expect_loop(gradient, 3, batch);
    assert_int_equal(count_nodes(ir, "scan"), 0);
    /* Each of the two layers has one product over all the samples, forward and backward. */
    assert_non_null(strstr(ir, "f64[5,4] = matmul("));
    assert_non_null(strstr(ir, "f64[5,7] = matmul("));
    assert_non_null(strstr(ir, "f64[5,27] = matmul("));
    return ir;
}

TEST(gradients_for_each_sample_share_their_weights) {
    char *ir = check_network(function_of(1, sine, NULL));
    assert_int_equal(count_nodes(ir, "matmul"), 4);
    assert_non_null(strstr(ir, "f64[5,3,3,3] = conv("));
    free(ir);
}

TEST(so_do_their_products_around_a_branch) {
    free(check_network(function_of(1, sine_or_square, NULL)));
}

static ct_value layer_loss(const ct_value *args, void *user) {
    ct_value y = ct_call1(*(ct_function *)user, ct_unsqueeze(args[0], 0));
    return total(ct_sin(ct_kind_of(y) == CT_KIND_TUPLE ? ct_at(y, 0) : y));
}

static char *check_layer(ct_function layer, ct_tensor x) {
    return expect_loop(grad_wrt(function_of(1, layer_loss, &layer), CT_WRT_PARAMETERS), 1, &x);
}

TEST(a_recurrent_layer_loops_over_time_and_a_large_filter_over_samples) {
    ct_layer_options options = CT_LAYER_DEFAULTS;
    options.dtype = CT_F64;
    char *ir = check_layer(ct_lstm_layer("lstm", ct_key(cx, 1), 2, 3, &options),
                           draw(1, CT_DIMS(SAMPLES, 4, 2)));
    assert_null(strstr(ir, "length=5,"));
    free(ir);
    ir = check_layer(ct_conv_layer("conv", ct_key(cx, 1), 16, 16, CT_DIMS(3, 3), &options),
                     draw(1, CT_DIMS(SAMPLES, 8, 8, 16)));
    assert_non_null(strstr(ir, "f64[5,6,6,16] = conv("));
    assert_non_null(strstr(ir, "f64[3,3,16,16] = conv_weight_grad("));
    free(ir);
}

static ct_value branch_on_product(const ct_value *args, void *user) {
    return total(
        sine_or_square((ct_value[]){ct_mul(ct_mul(args[0], args[1]), ct_exp(args[2]))}, user));
}

TEST(a_variable_may_be_differentiated_by_twice) {
    ct_variable v = ct_variable_new("v", draw(1, CT_DIMS(3)));
    ct_function f = grad_wrt(function_of(3, branch_on_product, NULL), CT_WRT_ARGUMENTS);
    expect_vectorized(f, 1, (ct_value[]){draw(2, CT_DIMS(SAMPLES, 3)), v, v});
}

static ct_value looked_up(const ct_value *args, void *user) {
    return total(sine_or_square((ct_value[]){ct_lookup(*(ct_variable *)user, args[0])}, NULL));
}

TEST(a_table_keeps_its_row_sparse_gradient) {
    ct_variable items = ct_parameter_new("table", draw(1, CT_DIMS(11, 3)));
    ct_tensor ids = tensor_of(CT_I64, CT_DIMS(3, 2), NUMBERS(0, 4, 4, 10, 7, 7));
    ct_function f = function_of(1, looked_up, &items), gradient = grad_wrt(f, CT_WRT_PARAMETERS);
    char *ir;
    ct_value each =
        ct_at(ct_at(call_and_dump(ct_vmap(gradient, NULL), &ids, "clean_up", &ir), 0), 1);
    assert_null(strstr(ir, "[3,11,3]"));
    free(ir);
    ct_value alone = ct_at(ct_at(ct_call1(gradient, VECTOR(CT_I64, 4, 10)), 0), 1);
    expect_close(ct_squeeze(ct_slice(ct_get(each, "rows"), 0, 1, 2), 0), ct_get(alone, "rows"),
                 tolerance, "rows");
    expect_close(ct_get(each, "ids"), ids, 0, "ids");

    mapped_function m = {f, 1};
    ct_value whole = ct_at(
        ct_at(ct_call1(grad_wrt(function_of(1, total_of_samples, &m), CT_WRT_PARAMETERS), ids), 0),
        1);
    ct_value by_loop = ct_at(
        ct_at(ct_call1(grad_wrt(function_of(1, total_by_loop, &m), CT_WRT_PARAMETERS), ids), 0), 1);
    expect_type(ct_get(whole, "rows"), "f64[6,3]");
    expect_close(ct_dense_gradient(items, whole), ct_dense_gradient(items, by_loop), tolerance,
                 "whole");
}

static ct_value energy(const ct_value *args, void *user) {
    return total(ct_call1(*(ct_function *)user, ct_matmul(args[1], ct_exp(args[0]))));
}

TEST(every_derivative_runs_for_each_cell) {
    ct_tensor cells = draw(1, CT_DIMS(SAMPLES, 3)), w = draw(2, CT_DIMS(2, 3));
    ct_tensor directions = draw(3, CT_DIMS(SAMPLES, 3));
    ct_function heads[] = {ct_recompute(ct_jit(function_of(1, sine, NULL))),
                           function_of(1, sine_or_square, NULL)};
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        ct_function f = function_of(2, energy, &heads[i]);
        expect_vectorized(ct_hessian(f, NULL), 1, (ct_value[]){cells, w});
        expect_vectorized(ct_jvp(f, NULL), 5, (ct_value[]){cells, w, directions});
        expect_vectorized(ct_hvp(f, NULL), 4, (ct_value[]){draw(4, CT_DIMS(3)), w, directions});
        expect_vectorized(ct_vjp(f, NULL), 4,
                          (ct_value[]){draw(4, CT_DIMS(3)), w, draw(5, CT_DIMS(SAMPLES))});
        ct_function inner = vmap_over(grad_wrt(f, 1), 1);
        expect_vectorized(inner, 2,
                          (ct_value[]){draw(6, CT_DIMS(4, 3)), draw(7, CT_DIMS(SAMPLES, 2, 3))});
        mapped_function forces = {grad_wrt(f, 0), 1};
        expect_derivatives(function_of(2, total_of_samples, &forces), (ct_value[]){cells, w}, 2,
                           "forces");
    }
}

/* ---- Control flow that differs between samples ---- */

static ct_value is_above_one(const ct_value *args, void *user) {
    (void)user;
    return ct_not_equal(ct_floor(args[0]), ct_scalar_like(args[0], 0));
}

static ct_value less_one(const ct_value *args, void *user) {
    (void)user;
    return ct_shift(args[0], -1);
}

/* (x, w): a negative x would give a NaN in a product, a bad index and a loop with no end. */
static ct_value for_positives(const ct_value *args, void *user) {
    ct_tensor logs = ct_matmul(ct_broadcast(ct_log(args[0]), CT_DIMS(4)), args[1]);
    ct_tensor entry = ct_take(args[1], ct_cast(args[0], CT_I32), 0);
    ct_tensor fraction =
        ct_while(function_of(1, is_above_one, user), function_of(1, less_one, user), args[0], NULL);
    return ct_mul(ct_add(logs, entry), fraction);
}

static ct_value if_positive(const ct_value *args, void *user) {
    ct_function then = ct_bind(function_of(3, for_positives, user), args, 2);
    return ct_if(ct_greater(args[0], ct_scalar_like(args[0], 0)), then,
                 function_of(1, square, user), args[0]);
}

TEST(a_side_that_a_sample_does_not_take_cannot_harm_it) {
    ct_function f = function_of(2, if_positive, NULL);
    ct_tensor w = draw(1, CT_DIMS(4));
    expect_all_orders(f, 1, (ct_value[]){VECTOR(CT_F64, -2.5, 0.5, 0, 3.25, -7.5), w});
    expect_all_orders(f, 1, (ct_value[]){VECTOR(CT_F64, -2.5, -1.5, 0, -3.25, -7.5), w});
    expect_vectorized(grad_wrt(f, CT_WRT_ARGUMENTS), 1,
                      (ct_value[]){VECTOR(CT_F64, -2.5, 1.5, 0, 2.5, NAN), w});
    call2(vmap_over(f, 1), VECTOR(CT_F64, -2.5, 4.5), w);
    expect_error(CT_ERROR_INDEX, "take: index 4");
}

static ct_value is_far(const ct_value *args, void *user) {
    (void)user;
    return ct_greater(ct_abs(ct_sub(ct_square(args[1]), args[0])), ct_scalar_like(args[0], 1e-3));
}

static ct_value improve(const ct_value *args, void *user) {
    (void)user;
    return ct_scale(ct_add(args[1], ct_div(args[0], args[1])), 0.5);
}

/* So rough that a step too many shows. */
static ct_value rough_root(const ct_value *args, void *user) {
    return ct_while(ct_bind(function_of(2, is_far, NULL), args, 1),
                    ct_bind(function_of(2, improve, NULL), args, 1), args[1], user);
}

TEST(each_sample_has_its_own_number_of_steps) {
    ct_value args[] = {VECTOR(CT_F64, 1, 2, 900, 0.01, 30), ct_scalar(cx, CT_F64, 1)};
    ct_while_options options = CT_WHILE_DEFAULTS;
    expect_all_orders(function_of(2, rough_root, &options), 1, args);
    options.checkpoint = true;
    expect_all_orders(function_of(2, rough_root, &options), 1, args);
}

static ct_value residual(const ct_value *args, void *user) {
    (void)user;
    return ct_sub(ct_square(args[0]), args[1]);
}

static ct_value solver(const ct_value *args, void *user) {
    return rough_root((ct_value[]){args[1], args[0]}, user);
}

TEST(each_cell_may_solve_for_a_root) {
    ct_function root =
        ct_implicit_root(function_of(2, residual, NULL), function_of(2, solver, NULL));
    expect_all_orders(root, 2,
                      (ct_value[]){ct_scalar(cx, CT_F64, 1), VECTOR(CT_F64, 1, 2, 900, 0.01, 30)});
}

/* (x, n) */
static ct_value recurse(const ct_value *args, void *user) {
    return ct_mul(
        args[0], call2(*(ct_function *)user, args[0], ct_sub(args[1], ct_scalar_like(args[1], 1))));
}

static ct_value first(const ct_value *args, void *user) {
    (void)user;
    return args[0];
}

static ct_value power(const ct_value *args, void *user) {
    return ct_if(ct_equal(args[1], ct_scalar_like(args[1], 1)),
                 ct_bind(function_of(2, first, NULL), args, 1),
                 ct_bind(function_of(2, recurse, user), args, 1), args[1]);
}

TEST(each_sample_recurses_to_its_own_depth) {
    ct_function f = ct_recursive(function_of(2, power, &f), ct_scalar(cx, CT_F64, 0));
    ct_value args[] = {ct_scalar(cx, CT_F64, 2), VECTOR(CT_I32, 3, 1, 10, 2, 1)};
    EXPECT(ct_call(vmap_over(f, 2), args, 2), 8, 2, 1024, 4, 2);
    EXPECT(ct_call(vmap_over(ct_grad(f, NULL), 2), args, 2), 12, 1, 5120, 4, 1);
    expect_all_orders(f, 2, args);
}

static ct_value into_halves(const ct_value *args, void *user) {
    ct_tensor halves = ct_mul(args[0], VECTOR(CT_F64, 0.25, 0.75));
    ct_tensor less = ct_sub(args[1], ct_scalar_like(args[1], 1));
    return total(ct_square(call2(vmap_over(*(ct_function *)user, 1), halves, less)));
}

static ct_value subdivide(const ct_value *args, void *user) {
    return ct_if(ct_equal(args[1], ct_scalar_like(args[1], 0)),
                 ct_bind(function_of(2, first, NULL), args, 1),
                 ct_bind(function_of(2, into_halves, user), args, 1), args[1]);
}

TEST(a_function_may_map_itself) {
    ct_function f = ct_recursive(function_of(2, subdivide, &f), ct_scalar(cx, CT_F64, 0));
    ct_value args[] = {VECTOR(CT_F64, 4, 4, 4, 8, 8), VECTOR(CT_I32, 0, 1, 2, 1, 0)};
    EXPECT(ct_call(ct_vmap(f, NULL), args, 2), 4, 10, 0.625 * 0.625 * (1 + 81), 40, 8);
    expect_all_orders(f, 3, args);
}

static ct_value picked(const ct_value *args, void *user) {
    (void)user;
    return ct_pick(ct_pair(ct_sin(args[1]), ct_cos(args[1])), args[0]);
}

static ct_value taken(const ct_value *args, void *user) {
    (void)user;
    return ct_take(args[1], args[0], 0);
}

TEST(a_bad_index_does_not_reach_another_sample) {
    ct_value args[] = {VECTOR(CT_I32, 1, 2, 0), draw(1, CT_DIMS(3, 2))};
    ct_call(ct_vmap(function_of(2, picked, NULL), NULL), args, 2);
    expect_error(CT_ERROR_INDEX, "switch: index 2 at position 1 is out of range");
    ct_call(ct_vmap(function_of(2, taken, NULL), NULL), args, 2);
    expect_error(CT_ERROR_INDEX, "index 2 at position 1 is out of range for an axis of size 2");
}

/* ---- Rules and effects ---- */

/* Not the derivative of `dot`, and not linear: it is right only on one sample's cotangent. */
static ct_value odd_rule(const ct_value *args, void *user) {
    (void)user;
    ct_tensor a = ct_at(args[0], 0), b = ct_at(args[0], 1), dy = ct_tanh(args[2]);
    return ct_pair(ct_mul(dy, ct_div(b, total(ct_abs(a)))), ct_mul(ct_mul(dy, args[1]), a));
}

TEST(a_rule_sees_one_sample) {
    ct_function f = ct_custom_gradient(function_of(2, dot, NULL), function_of(3, odd_rule, NULL));
    ct_tensor x = draw(1, CT_DIMS(SAMPLES, 3));
    expect_all_orders(f, 1, (ct_value[]){x, draw(2, CT_DIMS(3))});
    expect_all_orders(f, 3, (ct_value[]){x, draw(2, CT_DIMS(SAMPLES, 3))});
}

static ct_value note(const ct_value *args, void *user) {
    double *digits = user;
    *digits = 10 * *digits + ct_item(args[0]);
    return args[0];
}

static ct_value note_twice(const ct_value *args, void *user) {
    return ct_call1(*(ct_function *)user, ct_shift(ct_call1(*(ct_function *)user, args[0]), 5));
}

TEST(host_calls_keep_the_order_of_a_loop_unless_they_are_pure) {
    double digits = 0;
    ct_host_options options = CT_HOST_DEFAULTS;
    ct_function host = ct_host(function_of(1, note, &digits), ct_scalar(cx, CT_F64, 0), &options);
    ct_tensor x = VECTOR(CT_F64, 1, 2, 3);
    EXPECT(ct_call1(ct_vmap(function_of(1, note_twice, &host), NULL), x), 6, 7, 8);
    assert_true(digits == 162738);

    digits = 0;
    options.pure = true;
    host = ct_host(function_of(1, note, &digits), ct_scalar(cx, CT_F64, 0), &options);
    EXPECT(ct_call1(ct_vmap(function_of(1, note_twice, &host), NULL), x), 6, 7, 8);
    assert_true(digits == 123678);
}

static ct_value hooked_square(const ct_value *args, void *user) {
    return ct_square(ct_hook(args[0], *(ct_function *)user));
}

static ct_value sum_of_samples(const ct_value *args, void *user) {
    return total(ct_call1(ct_vmap(*(ct_function *)user, NULL), args[0]));
}

TEST(a_hook_that_calls_the_host_sees_each_sample_once) {
    double digits = 0;
    ct_function host = ct_host(function_of(1, note, &digits), ct_scalar(cx, CT_F64, 0), NULL);
    ct_function f = function_of(1, hooked_square, &host);
    ct_tensor x = VECTOR(CT_F64, 1, 2, 3);
    EXPECT(ct_call1(ct_vmap(ct_grad(f, NULL), NULL), x), 2, 4, 6);
    EXPECT(ct_call1(ct_grad(function_of(1, sum_of_samples, &f), NULL), x), 2, 4, 6);
    assert_true(digits == 246246);
}

TEST(without_the_pass_it_is_a_loop) {
    ct_function f = vmap_over(grad_wrt(function_of(2, if_positive, NULL), 1), 1);
    ct_value args[] = {VECTOR(CT_F64, -2.5, 0.5, 3.25), draw(1, CT_DIMS(4))};
    ct_jit_options options = CT_JIT_DEFAULTS;
    options.disable = "vectorize";
    expect_close(ct_call(ct_jit_with(f, &options), args, 2), ct_call(f, args, 2), tolerance, "off");
    expect_close(ct_call(unoptimized(f), args, 2), ct_call(f, args, 2), tolerance, "plain");
}

/* ---- Errors ---- */

static ct_value store(const ct_value *args, void *user) {
    ct_assign(*(ct_variable *)user, args[0]);
    return args[0];
}

static ct_value widen(const ct_value *args, void *user) {
    (void)user;
    return ct_reshape(args[0], CT_DIMS(1, 1, 1, 1, 1, 1, 1, -1));
}

TEST(errors_name_their_cause) {
    ct_function f = function_of(2, dot, NULL);
    ct_tensor x = draw(1, CT_DIMS(2, 3));
    vmap_with(f, CT_DIMS(0), 0);
    expect_error(CT_ERROR_ARGUMENT, "takes 2 arguments, so it needs a list of as many axes");
    vmap_with(f, CT_ALL_AXES, 0);
    expect_error(CT_ERROR_ARGUMENT, "a list of as many axes");
    ct_vmap(x, NULL);
    expect_error(CT_ERROR_ARGUMENT, "vmap");
    call2(vmap_with(f, CT_DIMS(0, 1), 0), x, x);
    expect_error(CT_ERROR_ARGUMENT,
                 "vmap: argument 1: f64[2,3] has 3 samples on axis 1, but an earlier tensor has 2");
    call2(vmap_with(f, CT_DIMS(0, -3), 0), x, x);
    expect_error(CT_ERROR_ARGUMENT, "vmap: argument 1: f64[2,3] has no axis -3");
    call2(vmap_with(f, CT_NO_DIMS, 1), x, x);
    expect_error(CT_ERROR_ARGUMENT, "vmap: the result: f64[2] has no axis 1");
    call2(vmap_over(f, 0), x, x);
    expect_error(CT_ERROR_ARGUMENT, "there are no samples to count");
    ct_call1(ct_vmap(function_of(1, widen, NULL), NULL), x);
    expect_error(CT_ERROR_LIMIT, "would have over 8 axes");

    ct_variable v = ct_variable_new("mean", VECTOR(CT_F64, 0, 0, 0));
    ct_call1(ct_vmap(ct_jit(function_of(1, store, &v)), NULL), x);
    expect_error(CT_ERROR_UNSUPPORTED, "assigns the variable \"mean\"");
    EXPECT(v, 0, 0, 0);
}

/* (x, w): with every kind of node that a vmap treats in its own way. */
static ct_value everything(const ct_value *args, void *user) {
    ct_function ruled =
        ct_custom_gradient(function_of(2, dot, NULL), function_of(3, odd_rule, NULL));
    ct_tensor slope = ct_call1(ct_grad(ct_jit(function_of(1, sine, NULL)), NULL), args[0]);
    ct_tensor order = ct_random_permutation(ct_cast(args[0], CT_I64), 4);
    return ct_add(call2(ruled, slope, total(ct_take(args[1], order, 0))), if_positive(args, user));
}

static double map_everything(void) {
    ct_variable w = ct_parameter_new("w", ct_full(cx, CT_F64, CT_DIMS(4), 0.5));
    ct_tensor x = ct_tensor_new(cx, CT_F64, CT_DIMS(2), (double[]){-1.5, 2.5});
    return ct_item(total(call2(vmap_over(grad_wrt(function_of(2, everything, NULL), 1), 1), x, w)));
}

TEST(any_allocation_may_fail) { fail_each_allocation(map_everything); }

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(each_argument_and_the_result_have_an_axis),
        CASE(two_vmaps_give_every_pair),
        CASE(containers_closures_and_variables_are_mapped_leaf_by_leaf),
        CASE(a_mapped_function_may_capture_traced_values),
        CASE(there_may_be_one_sample_or_none),
        CASE(a_value_with_no_room_for_an_axis_keeps_the_loop),
        CASE(each_key_draws_what_it_would_alone),
        CASE(attention_takes_a_mask_for_each_sample_or_for_all),
        CASE(gradients_for_each_sample_share_their_weights),
        CASE(so_do_their_products_around_a_branch),
        CASE(a_recurrent_layer_loops_over_time_and_a_large_filter_over_samples),
        CASE(a_variable_may_be_differentiated_by_twice),
        CASE(a_table_keeps_its_row_sparse_gradient),
        CASE(every_derivative_runs_for_each_cell),
        CASE(a_side_that_a_sample_does_not_take_cannot_harm_it),
        CASE(each_sample_has_its_own_number_of_steps),
        CASE(each_cell_may_solve_for_a_root),
        CASE(each_sample_recurses_to_its_own_depth),
        CASE(a_function_may_map_itself),
        CASE(a_bad_index_does_not_reach_another_sample),
        CASE(a_rule_sees_one_sample),
        CASE(host_calls_keep_the_order_of_a_loop_unless_they_are_pure),
        CASE(a_hook_that_calls_the_host_sees_each_sample_once),
        CASE(without_the_pass_it_is_a_loop),
        CASE(errors_name_their_cause),
        CASE(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
