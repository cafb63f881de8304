#include "nn/catalog.h"
#include "nn/stored.h"

ct_value ct_variables(ct_value model) {
    ct_context *ct = model.context;
    ct_scope scope = ct_scope_open(ct);
    catalog c = catalog_of_model("variables", model, NULL);
    ct_value *variables = ct_alloc(ct, c.count, sizeof *variables);
    for (size_t i = 0; variables && i < c.count; i++) variables[i] = c.items[i].value;
    ct_value all = ct_tuple(ct, variables, c.count);
    ct_free(ct, variables);
    ct_free(ct, c.items);
    return ct_scope_return(scope, all);
}

static void set_matching(const char *who, ct_value model, const char *pattern, bool trainable) {
    ct_context *ct = model.context;
    if (!pattern) {
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s: the pattern is NULL", who);
        return;
    }
    ct_scope scope = ct_scope_open(ct);
    catalog c = catalog_of_model(who, model, NULL);
    bool any = false;
    for (size_t i = 0; i < c.count; i++) {
        if (!ct_is_parameter(c.items[i].value) || !cti_name_matches(pattern, c.items[i].name))
            continue;
        ct_set_trainable(c.items[i].value, trainable);
        any = true;
    }
    if (!any)
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s: no parameter's name matches \"%s\"", who, pattern);
    ct_free(ct, c.items);
    ct_scope_close(scope);
}

void ct_freeze(ct_value model, const char *pattern) {
    set_matching("freeze", model, pattern, false);
}

void ct_unfreeze(ct_value model, const char *pattern) {
    set_matching("unfreeze", model, pattern, true);
}

ct_value ct_snapshot(ct_value model) {
    ct_context *ct = model.context;
    ct_scope scope = ct_scope_open(ct);
    catalog c = catalog_of_model("snapshot", model, NULL);
    catalog_check_names(&c, "snapshot");
    const char **names = (const char **)ct_alloc(ct, c.count, sizeof *names);
    ct_tensor *values = ct_alloc(ct, c.count, sizeof *values);
    bool recording = ct_record(ct, false);
    for (size_t i = 0; names && values && i < c.count; i++) {
        names[i] = c.items[i].name;
        if (is_cached_variable(c.items[i].value))
            ct_fail(ct, CT_ERROR_ARGUMENT,
                    "snapshot: \"%s\" is cached, so it is not in memory as a whole; write it to a "
                    "file with ct_save_checkpoint",
                    names[i]);
        values[i] = ct_read(c.items[i].value);
    }
    ct_record(ct, recording);
    ct_value snapshot = ct_dict(ct, names, values, c.count);
    ct_free(ct, (void *)names);
    ct_free(ct, values);
    ct_free(ct, c.items);
    return ct_scope_return(scope, snapshot);
}
