/* A small training run on a table that may be cached, for the tests of its checkpoints. Nothing
 * here calls cmocka, so ranks and child processes can use it. */
#ifndef COTAN_TESTS_IO_CACHED_RUNS_H
#define COTAN_TESTS_IO_CACHED_RUNS_H

#include <cotan/cache.h>
#include <cotan/cotan.h>
#include <cotan/io.h>
#include <string.h>

/* Only a table of 16 MB leaves out the rows that have not changed. The runs use a few, far apart.
 */
enum { ROWS = 700000, WIDTH = 3, USED_ROWS = 200, STRIDE = 3499 };
enum { IDS = 12, MOST_VARIABLES = 32 };

typedef struct run_options {
    int64_t cache; /* Or 0 for none. */
    const char *file;
    uint64_t seed;
    const ct_mesh *mesh; /* That it runs on, or NULL. */
    bool splits;
    bool is_small; /* The table has only the rows that are used. */
} run_options;

typedef struct run {
    ct_variable items, done;
    ct_function step;
    ct_value all;
} run;

/* (table, head, ids) */
static inline ct_value run_loss(const ct_value *args, void *user) {
    (void)user;
    ct_tensor guess = ct_call1(args[1], ct_lookup(args[0], args[2]));
    ct_tensor target = ct_sin(ct_cast(ct_reshape(args[2], CT_DIMS(-1, 1)), CT_F64));
    return ct_squared_error(guess, target, NULL);
}

static inline ct_tensor spread_over(ct_variable items, ct_tensor ids) {
    return ct_mul(ids, ct_scalar_like(ids, ct_dim(items, 0) > USED_ROWS ? STRIDE : 1));
}

/* Low ids come often, and so repeat. */
static inline ct_tensor run_ids(ct_variable items, int64_t step) {
    ct_tensor u = ct_random_uniform(ct_key(items.context, (uint64_t)step), CT_F64, CT_DIMS(IDS));
    return spread_over(items, ct_cast(ct_scale(ct_square(u), USED_ROWS), CT_I64));
}

static inline ct_variable new_table(ct_context *ct, ct_dtype dtype, ct_dims dims, run_options o) {
    ct_variable items =
        ct_parameter_init("items", ct_key(ct, o.seed), dtype, dims, ct_init_normal(ct, 1));
    ct_cache_options options = {sizeof options, o.file, o.splits ? o.mesh : NULL};
    if (o.cache) ct_cache_rows(items, o.cache, &options);
    return items;
}

static inline run new_run(ct_context *ct, run_options o) {
    ct_layer_options doubles = CT_LAYER_DEFAULTS;
    doubles.dtype = CT_F64;
    ct_value parts[] = {new_table(ct, CT_F64, CT_DIMS(o.is_small ? USED_ROWS : ROWS, WIDTH), o),
                        ct_linear_layer("head", ct_key(ct, o.seed + 1), WIDTH, 1, &doubles)};
    ct_function loss = ct_bind(ct_function_new(ct, 3, run_loss, NULL, NULL), parts, 2);
    run r = {parts[0], ct_variable_new("done", ct_scalar(ct, CT_I64, 0)),
             .step = ct_trainer(loss, ct_adam(ct, NULL), NULL)};
    if (o.mesh) r.step = ct_parallel(r.step, o.mesh, NULL);
    ct_compile(r.step, (ct_value[]){run_ids(r.items, 0)}, 1);
    r.all = ct_pair(r.step, r.done);
    return r;
}

static inline int64_t steps_done(const run *r) {
    return ct_failed(r->done.context) ? 0 : (int64_t)ct_item(r->done);
}

/* Gives the last loss. */
static inline double train_until(const run *r, int64_t steps) {
    ct_context *ct = r->step.context;
    double loss = 0;
    for (int64_t i = steps_done(r); i < steps && !ct_failed(ct); i++) {
        ct_scope scope = ct_scope_open(ct);
        loss = ct_item(ct_call1(r->step, run_ids(r->items, i)));
        ct_assign(r->done, ct_scalar(ct, CT_I64, (double)i + 1));
        ct_scope_close(scope);
    }
    return loss;
}

/* A variable's value, or of a table the rows that are used. Lookups owe nothing to an export. */
static inline ct_tensor value_of(ct_variable v) {
    enum { AT_ONCE = 10, PARTS = USED_ROWS / AT_ONCE };
    if (ct_count(v) < USED_ROWS) return ct_read(v);
    ct_tensor parts[PARTS], ids = ct_iota(v.context, CT_DIMS(AT_ONCE));
    for (int i = 0; i < PARTS; i++)
        parts[i] = ct_take(v, spread_over(v, ct_add(ids, ct_scalar_like(ids, i * AT_ONCE))), 0);
    return ct_concat(parts, PARTS, 0);
}

/* Those values, by name. */
static inline ct_value values_of(ct_value model) {
    ct_value variables = ct_variables(model), values[MOST_VARIABLES];
    const char *names[MOST_VARIABLES];
    size_t count = 0;
    for (; count < ct_length(variables) && count < MOST_VARIABLES; count++) {
        names[count] = ct_variable_name(ct_at(variables, count));
        values[count] = value_of(ct_at(variables, count));
    }
    return ct_dict(model.context, names, values, count);
}

/* The values of a run with no cache and no break. */
static inline ct_value unbroken(ct_context *ct, int64_t steps, bool is_small) {
    ct_scope scope = ct_scope_open(ct);
    run r = new_run(ct, (run_options){.is_small = is_small});
    train_until(&r, steps);
    return ct_scope_return(scope, values_of(r.all));
}

/* The dictionary with another value under one of its keys. */
static inline ct_value replaced(ct_value dict, const char *key, ct_value value) {
    const char *keys[MOST_VARIABLES];
    ct_value values[MOST_VARIABLES];
    size_t i = 0;
    for (; i < ct_length(dict) && i < MOST_VARIABLES; i++) {
        keys[i] = ct_dict_key(dict, i);
        values[i] = strcmp(keys[i], key) ? ct_at(dict, i) : value;
    }
    return ct_dict(dict.context, keys, values, i);
}

#endif
