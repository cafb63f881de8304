#include "support/mapped.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ITEMS = 16 };

ct_function vmap_over(ct_function f, unsigned mapped) {
    int64_t axes[MOST_MAPPED_ARGUMENTS];
    for (int i = 0; i < MOST_MAPPED_ARGUMENTS; i++) axes[i] = mapped >> i & 1 ? 0 : CT_UNMAPPED;
    ct_vmap_options options = CT_VMAP_DEFAULTS;
    options.axes = (ct_dims){axes, (int64_t)ct_arity(f)};
    return ct_vmap(f, &options);
}

static ct_value stack_trees(const ct_value *trees, size_t count) {
    if (ct_kind_of(*trees) == CT_KIND_TENSOR) return ct_stack(trees, count, 0);
    if (ct_kind_of(*trees) != CT_KIND_TUPLE) return *trees;
    ct_value stacks[MOST_ITEMS], items[MOST_ITEMS] = {0};
    assert_in_range(ct_length(*trees), 0, MOST_ITEMS);
    for (size_t i = 0; i < ct_length(*trees); i++) {
        for (size_t j = 0; j < count; j++) items[j] = ct_at(trees[j], i);
        stacks[i] = stack_trees(items, count);
    }
    return ct_tuple(trees->context, stacks, ct_length(*trees));
}

ct_value loop_over(ct_function f, unsigned mapped, const ct_value *args) {
    int64_t count = ct_dim(args[__builtin_ctz(mapped)], 0);
    assert_in_range(count, 1, MOST_ITEMS);
    ct_value results[MOST_ITEMS] = {0}, own[MOST_MAPPED_ARGUMENTS];
    for (int64_t s = 0; s < count; s++) {
        for (size_t i = 0; i < ct_arity(f); i++)
            own[i] = mapped >> i & 1 ? ct_squeeze(ct_slice(args[i], 0, s, s + 1), 0) : args[i];
        results[s] = ct_call(f, own, ct_arity(f));
    }
    expect_ok(f.context);
    return stack_trees(results, (size_t)count);
}

ct_value call_and_dump(ct_function f, const ct_value *args, const char *pass_name, char **ir) {
    size_t size;
    ct_jit_options options = CT_JIT_DEFAULTS;
    options.dump = pass_name;
    options.dump_stream = open_memstream(ir, &size);
    assert_non_null(options.dump_stream);
    ct_value result = ct_call(ct_jit_with(f, &options), args, ct_arity(f));
    assert_int_equal(fclose(options.dump_stream), 0);
    return result;
}

int count_nodes(const char *ir, const char *op_name) {
    int count = 0;
    size_t length = strlen(op_name);
    for (const char *at = ir; (at = strstr(at, "= ")); at += 2)
        count += strncmp(at + 2, op_name, length) == 0 && strchr(" ({[", at[2 + length]);
    return count;
}
