/* What the exported function takes and gives, and what all that is called. */
#include "driver/snapshot.h"
#include "export/export.h"

#include <stdlib.h>
#include <string.h>

static bool same_string(const void *a, const void *b) { return !strcmp(a, b); }

/* False if it was there already. */
static bool add_string(exporter *e, table *t, const char *string) {
    uint64_t hash = hash_bytes(0, string, strlen(string));
    if (table_find(t, hash, same_string, string)) return false;
    table_add(&e->arena, t, hash, (void *)string);
    return true;
}

bool claim_identifier(exporter *e, const char *identifier) {
    return add_string(e, &e->identifiers, identifier) || !context_ok(e->ct);
}

/* The prefix keeps it apart from keywords and macros. No routine's name starts with one. */
static port *add_port(exporter *e, list *ports, const char *prefix, const char *name,
                      const ir_type *type) {
    const char *stem = identifier_from(e, prefix, name), *identifier = stem;
    if (!strcmp(stem, prefix) || !claim_identifier(e, stem)) {
        int number = ports->count;
        do identifier = SPELT(e, "%s_%d", stem, number++);
        while (!claim_identifier(e, identifier));
    }
    port *p = arena_copy(&e->arena, &(port){identifier, .name = name, .type = type}, 1, sizeof *p);
    return list_push(&e->arena, ports, p) ? p : NULL;
}

/* Keys name what a dictionary holds, and positions what other containers do. */
static void add_tree(exporter *e, list *ports, const char *prefix, const char *name, bool is_root,
                     object *tree) {
    const tuple *children = children_of(tree);
    for (size_t i = 0; children && i < children->count; i++) {
        const char *key = tuple_key(children, i), *start = key && is_root ? "" : name;
        const char *own = key ? key : SPELT(e, "%zu", i);
        add_tree(e, ports, prefix, SPELT(e, "%s%s%s", start, *start ? "." : "", own), false,
                 children->items[i]);
    }
    if (!is_tensor(tree)) return;
    port *p = add_port(e, ports, prefix, name, type_of(tree));
    if (p && is_a(tree, &tensor_class)) p->value = (const tensor *)tree;
}

static void add_arguments(exporter *e, const snapshot *s, tuple *args) {
    const char *names = e->options.argument_names ? e->options.argument_names : "";
    for (size_t i = 0; i < args->count; i++) {
        size_t length = next_listed(&names);
        const char *name = length ? SPELT(e, "%.*s", (int)length, names) : SPELT(e, "%zu", i);
        add_tree(e, &e->arguments, "in", name, true, args->items[i]);
        names += length;
    }
    for (int i = 0; context_ok(e->ct) && i < s->captures.pins.count; i++)
        ((port *)e->arguments.items[((const pinned_argument *)s->captures.pins.items[i])->position])
            ->is_pinned = true;
}

static bool add_variable(exporter *e, table *names, variable *v) {
    error *fault = context_error(e->ct);
    if (variable_is_cached(v))
        return fail(fault, CT_ERROR_UNSUPPORTED,
                    "export: the table \"%s\" is cached, which needs the library", v->name);
    if (strcmp(v->name, "__metadata__") == 0)
        return fail(fault, CT_ERROR_ARGUMENT,
                    "export: the name \"%s\" is reserved, so the state could not be saved",
                    v->name);
    if (!add_string(e, names, v->name))
        return fail(fault, CT_ERROR_ARGUMENT,
                    "export: two variables are called \"%s\", so the state could not be saved",
                    v->name);
    port *p =
        variable_is_whole(e->ct, v) ? add_port(e, &e->variables, "var", v->name, &v->type) : NULL;
    if (!p) return false;
    p->value = v->value;
    e->state_bytes += type_bytes(p->type);
    return !type_count(p->type) || list_push(&e->arena, &e->members, p);
}

/* Wide elements come first, so the struct has no gaps, and its bytes are those of a safetensors
 * file. */
static int by_width(const void *first, const void *second) {
    const port *a = *(const port *const *)first, *b = *(const port *const *)second;
    size_t a_size = ct_dtype_size(a->type->dtype), b_size = ct_dtype_size(b->type->dtype);
    return a_size != b_size ? (a_size > b_size ? -1 : 1) : strcmp(a->name, b->name);
}

bool list_ports(exporter *e, const snapshot *s, tuple *args) {
    static const char *const endings[] = {"run",    "init",    "state",
                                          "status", "weights", "file_header"};
    table variable_names = {0};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        claim_identifier(e, SPELT(e, "%s_%s", e->name, endings[i]));
    add_arguments(e, s, args);
    for (int i = 0; i < s->captures.in_order.count; i++) {
        if (!add_variable(e, &variable_names,
                          ((const capture *)s->captures.in_order.items[i])->variable))
            return false;
        e->assigns |= e->plan->assigns[1 + e->arguments.count + i];
    }
    if (e->members.count)
        qsort((void *)e->members.items, (size_t)e->members.count, sizeof(void *), by_width);
    add_tree(e, &e->results, "out", e->options.result_name ? e->options.result_name : "", true,
             s->result);
    return context_ok(e->ct);
}

const port *port_of_main(const exporter *e, int position) {
    int first_variable = 1 + e->arguments.count,
        first_result = first_variable + e->variables.count + 1;
    if (position >= first_result) return port_at(&e->results, position - first_result);
    if (position >= first_variable) return port_at(&e->variables, position - first_variable);
    return port_at(&e->arguments, position - 1);
}

const char *run_declaration(exporter *e, const char *start) {
    text t = new_text(e);
    if (start)
        text_add(&t, "%s", start);
    else
        text_add(&t, "%s_status %s_run(%s%s_state *state, void *workspace", e->name, e->name,
                 e->assigns ? "" : "const ", e->name);
    for (int i = 0; i < e->arguments.count + e->results.count; i++) {
        bool is_argument = i < e->arguments.count;
        const port *p =
            is_argument ? port_at(&e->arguments, i) : port_at(&e->results, i - e->arguments.count);
        text_add(&t, ", %s%s *%s", is_argument ? "const " : "", standard_type(p->type->dtype),
                 p->identifier);
    }
    return SPELT(e, "%s)", text_chars(&t));
}

const char *port_identifiers(exporter *e) {
    text t = new_text(e);
    for (int i = 0; i < e->arguments.count; i++)
        text_add(&t, ", %s", port_at(&e->arguments, i)->identifier);
    for (int i = 0; i < e->results.count; i++)
        text_add(&t, ", %s", port_at(&e->results, i)->identifier);
    return text_chars(&t);
}
