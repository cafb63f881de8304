/* Strategies, from their files to a plan for a small training step. */
#include "fuzz/target.h"

#include <cotan/io.h>

/* (up, down, x) */
static ct_value two_layers(const ct_value *args, void *user) {
    (void)user;
    return total(ct_square(ct_matmul(ct_relu(ct_matmul(args[2], args[0])), args[1])));
}

static const char *plan_with(const ct_parallel_options *options) {
    ct_value weights[] = {ct_parameter_new("up", ct_full(cx, CT_F32, CT_DIMS(4, 6), 0)),
                          ct_parameter_new("down", ct_full(cx, CT_F32, CT_DIMS(6, 4), 0))};
    ct_function loss = ct_bind(function_of(3, two_layers, NULL), weights, 2);
    ct_function step = ct_parallel(ct_trainer(loss, ct_sgd(cx, NULL), NULL),
                                   ct_mesh_new(cx, "data=2 model=2"), options);
    return ct_strategy(step, (ct_value[]){ct_full(cx, CT_F32, CT_DIMS(8, 4), 0)}, 1, NULL);
}

static void seed_strategies(seed_sink *add) {
    static const ct_cluster quick_network = {sizeof quick_network, 1e3, 1e10, {0}, {1e10, 1e10}};
    for (int search = 0; search < 2; search++) {
        ct_parallel_options options = CT_PARALLEL_DEFAULTS;
        options.search = search;
        options.cluster = &quick_network;
        ct_save_strategy(cx, scratch_path("strategy"), plan_with(&options));
        add_file(add, scratch_path("strategy"));
    }
}

static bool run_strategy(byte_span input) {
    char *text = ct_load_strategy(cx, scratch_file("strategy", input));
    if (!was_read()) return false;
    ct_parallel_options options = CT_PARALLEL_DEFAULTS;
    options.strategy = text;
    plan_with(&options);
    ct_free(cx, text);
    return !ct_failed(cx);
}

const fuzz_target strategy_target = {"strategy", seed_strategies, run_strategy,
                                     .mutate = mutate_text};
