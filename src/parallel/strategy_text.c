/* A strategy as text. docs/parallel.md describes it. */
#include "base/text.h"
#include "parallel/strategy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char heading[] = "cotan-strategy";
enum { VERSION = 1 };

/* ---- Writing ---- */

/* As in "f32[64/data,32]+model", where the last is a partial result along that axis. */
static void print_port(text *out, const unit_graph *g, const port *p) {
    const ir_type *type = &p->value->type;
    text_add(out, " %s[", ct_dtype_name(type->dtype));
    for (int axis = 0; axis < type->shape.rank; axis++) {
        text_add(out, "%s%" PRId64, axis ? "," : "", type->shape.dims[axis]);
        for (int i = 0; i < g->mesh->axes; i++)
            if (p->sharding.along[i] == axis) text_add(out, "/%s", g->mesh->names[i]);
    }
    text_add(out, "]");
    for (int i = 0; i < g->mesh->axes; i++)
        if (p->sharding.along[i] < REPLICATED) text_add(out, "+%s", g->mesh->names[i]);
}

static void print_remark(text *out, const unit_graph *g, const unit *u) {
    text_add(out, " #");
    for (int i = 0; u->kind != UNIT_VARIABLE && i < u->inputs.count; i++)
        print_port(out, g, port_at(&u->inputs, i));
    if (u->kind != UNIT_VARIABLE) text_add(out, " ->");
    print_port(out, g, port_at(&u->outputs, 0));
    if (g->stage_axis >= 0 && u->in_main && u->stretch >= 0)
        text_add(out, " on stage %d", u->stretch % stage_count(g));
}

static void print_unit(text *out, const unit_graph *g, const unit *u) {
    text_add(out, "%s %s", u->kind == UNIT_VARIABLE ? "variable" : "operator", u->name);
    for (int i = 0; i < g->mesh->axes; i++) {
        if (u->choice[i] >= 0) text_add(out, " %s=%d", g->mesh->names[i], u->choice[i]);
        if (u->choice[i] == PARTIAL_SUM) text_add(out, " %s=sum", g->mesh->names[i]);
    }
    if (u->kind == UNIT_VARIABLE || (u->kind == UNIT_OPERATOR && multiply_adds(u->node) > 0))
        print_remark(out, g, u);
    text_add(out, "\n");
}

static void print_summary(text *out, const strategy *s) {
    const ct_prediction *p = &s->prediction;
    text_add(out, "# Predicted: %" PRId64 " us a call, %" PRId64 " us of it in messages.\n",
             (int64_t)(1e6 * p->seconds), (int64_t)(1e6 * p->communication_seconds));
    text_add(out, "# A rank holds %" PRId64 " bytes, %" PRId64 " of them in variables.\n", p->bytes,
             p->variable_bytes);
    if (s->timetable.stages > 1)
        text_add(out, "# With %d micro-batches, stages are idle for %d%% of the pipeline's time.\n",
                 s->timetable.micro_batches, (int)(100 * p->bubble + 0.5));
    if (s->searched)
        text_add(out, "# The search %s.\n",
                 s->optimal ? "found the optimum" : "may have missed the optimum");
}

const char *strategy_print(strategy *s) {
    unit_graph *g = &s->graph;
    if (!name_units(g, &(table){0})) return NULL;
    text out = {.arena = g->arena};
    text_add(&out, "%s %d\nmesh", heading, VERSION);
    for (int i = 0; i < g->mesh->axes; i++)
        text_add(&out, " %s=%" PRId64, g->mesh->names[i], g->mesh->sizes[i]);
    text_add(&out, "\n");
    print_summary(&out, s);
    for (int i = 0; i < g->units.count; i++) {
        const unit *u = unit_at(&g->units, i);
        if (u->name && u->kind != UNIT_ARGUMENT) print_unit(&out, g, u);
    }
    text_add(&out, "end\n");
    return failed(ir_error(g->module)) ? NULL : out.chars;
}

/* ---- Reading ---- */

typedef struct reader {
    unit_graph *g;
    table by_name;
    char *rest; /* Of the line, in a copy that is cut into words. */
    int line;
    bool has_mesh, has_ended;
} reader;

static bool refuse(const reader *r, const char *fault, const char *word) {
    return fail(ir_error(r->g->module), CT_ERROR_ARGUMENT,
                "parallel: line %d of the strategy: %s \"%.100s\"", r->line, fault, word);
}

/* "" at the end of the line. */
static char *next_word(reader *r) {
    static const char spaces[] = " \t\r";
    char *word = r->rest + strspn(r->rest, spaces);
    r->rest = word + strcspn(word, spaces);
    if (*r->rest) *r->rest++ = 0;
    return word;
}

/* Cuts "axis=value", and gives the value, or NULL. */
static const char *read_setting(const reader *r, char *word, int *axis) {
    char *value = word + strcspn(word, "=");
    if (*value) *value++ = 0;
    *axis = mesh_find_axis(r->g->mesh, word);
    if (*axis >= 0) return value;
    refuse(r, "this mesh has no axis", word);
    return NULL;
}

/* The sizes may differ. */
static bool read_mesh(reader *r) {
    int axis, count = 0;
    for (char *word; *(word = next_word(r)); count++)
        if (!read_setting(r, word, &axis)) return false;
    r->has_mesh = true;
    return count == r->g->mesh->axes ||
           refuse(r, "it does not list this mesh's axes after", "mesh");
}

/* A factor that this trace lacks, as for a batch of one, is left to propagation. */
static int fitted(const unit *u, int choice) {
    bool fits = choice == PARTIAL_SUM ? u->rule.linear : choice < 0 || has_factor(u, choice);
    return fits ? choice : UNDECIDED;
}

static bool read_unit(reader *r, bool is_variable) {
    const char *name = next_word(r);
    unit *u = find_unit(&r->by_name, name);
    if (is_variable && (!u || !u->variable)) return refuse(r, "the program has no variable", name);
    int choices[MAX_MESH_AXES], axis;
    for (int i = 0; i < MAX_MESH_AXES; i++) choices[i] = REPLICATED;
    for (char *word; *(word = next_word(r));) {
        const char *value = read_setting(r, word, &axis);
        if (!value) return false;
        bool is_factor = *value >= '0' && *value < '0' + MAX_FACTORS && !value[1];
        if (!is_factor && strcmp(value, "sum") != 0)
            return refuse(r, "a choice is a digit up to 8 or \"sum\", not", value);
        choices[axis] = is_factor ? *value - '0' : PARTIAL_SUM;
    }
    for (int i = 0; u && i < MAX_MESH_AXES; i++)
        if (splits_along(r->g, i) && !u->pinned[i]) u->choice[i] = fitted(u, choices[i]);
    return true;
}

static bool read_heading(reader *r, const char *first) {
    if (strcmp(first, heading) != 0) return refuse(r, "it does not start with", heading);
    char *found = next_word(r), *end;
    long version = strtol(found, &end, 10);
    if (*end || version < 1) return refuse(r, "the version is a whole number above 0, not", found);
    return version <= VERSION ||
           fail(ir_error(r->g->module), CT_ERROR_UNSUPPORTED,
                "parallel: the strategy has format version %ld, but this Cotan reads only up to "
                "version %d; use a newer Cotan",
                version, VERSION);
}

static bool read_line(reader *r) {
    const char *first = next_word(r);
    if (r->line == 1) return read_heading(r, first);
    if (!*first) return true;
    if (r->has_ended) return refuse(r, "after the end comes", first);
    if (!strcmp(first, "mesh")) return read_mesh(r);
    if (!r->has_mesh) return refuse(r, "the mesh must come before", first);
    if (!strcmp(first, "end")) return r->has_ended = true;
    if (!strcmp(first, "variable") || !strcmp(first, "operator"))
        return read_unit(r, *first == 'v');
    return refuse(r, "no line starts with", first);
}

bool strategy_apply(unit_graph *g, const char *source) {
    reader r = {.g = g};
    char *next = arena_copy(g->arena, source, strlen(source) + 1, 1);
    if (!next || !name_units(g, &r.by_name)) return false;
    do {
        r.rest = next;
        r.line++;
        next += strcspn(next, "\n");
        if (*next) *next++ = 0;
        r.rest[strcspn(r.rest, "#")] = 0;
        if (!read_line(&r)) return false;
    } while (*next);
    return r.has_ended || refuse(&r, "it is cut short, with no line", "end");
}
