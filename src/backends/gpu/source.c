/* One kernel's text, and the arguments that go with it. */
#include "backends/gpu/lowering.h"

#include <inttypes.h>
#include <string.h>

struct source {
    lowering *lowering;
    const char *stem;
    bool shares; /* Its numbers are parameters. */
    text buffers, numbers, head, body;
    place places[MOST_PLACES];
    int64_t values[MOST_PLACES];
    int place_count, value_count;
};

source *source_begin(lowering *l, const char *stem, int64_t reach) {
    /* This leaves room for the threads that rounding up adds. */
    enum { NARROW_REACH = 1 << 29 };
    source *s = ARENA_NEW(&l->scratch, source, 1);
    if (!s) return NULL;
    s->lowering = l;
    s->stem = stem;
    s->shares = reach <= l->gpu->largest_shared;
    s->buffers.arena = s->numbers.arena = s->head.arena = s->body.arena = &l->scratch;
    text_add(&s->head, "typedef %s Index;\n", reach <= NARROW_REACH ? "i32" : "i64");
    return s;
}

void source_passes_numbers(source *s) {
    if (s) s->shares = true;
}

static void note_type(source *s, ct_dtype dtype) {
    s->lowering->is_beyond_device |= dtype == CT_F64 && !s->lowering->gpu->runtime->has_doubles;
}

void source_type(source *s, const char *name, ct_dtype dtype) {
    if (!s) return;
    note_type(s, dtype);
    text_add(&s->head, "typedef %s %s;\n", type_in_code(dtype), name);
}

static void add_buffer(source *s, const char *qualifier, const char *name, ct_dtype dtype,
                       place at) {
    if (!s) return;
    note_type(s, dtype);
    if (s->place_count < MOST_PLACES) s->places[s->place_count] = at;
    s->place_count++;
    text_add(&s->buffers, ", BUFFER(%s%s, %s)", qualifier, type_in_code(dtype), name);
    text_add(&s->head, "BIND(%s%s, %s)\n", qualifier, type_in_code(dtype), name);
}

void source_reads(source *s, const char *name, ct_dtype dtype, place at) {
    add_buffer(s, "const ", name, dtype, at);
}

void source_writes(source *s, const char *name, ct_dtype dtype, place at) {
    add_buffer(s, "", name, dtype, at);
}

void source_number(source *s, const char *name, int64_t value) {
    enum { MOST_PASSED = 48 };
    if (!s) return;
    if (!s->shares || s->value_count == MOST_PASSED) {
        text_add(&s->head, "const Index %s = %" PRId64 ";\n", name, value);
        return;
    }
    s->values[s->value_count++] = value;
    text_add(&s->numbers, ", i64 %s_given", name);
    text_add(&s->head, "const Index %s = (Index)%s_given;\n", name, name);
}

void source_constant(source *s, const char *name, int value) {
    if (s) text_add(&s->head, "enum { %s = %d };\n", name, value);
}

void source_add(source *s, const char *code) { source_format(s, "%s\n", code); }

void source_format(source *s, const char *format, ...) {
    if (!s) return;
    va_list args;
    va_start(args, format);
    text_add_va(&s->body, format, args);
    va_end(args);
}

void source_checks(source *s) {
    if (s) s->lowering->flags |= KERNEL_CHECKS;
}

/* A kernel that has barriers ends in one. Otherwise PoCL takes the branches after its last barrier
 * to be the same for the whole group, as the guard's is, and threads write where they should not.
 */
static gpu_function *function_of_source(source *s) {
    lowering *l = s->lowering;
    if (strstr(text_chars(&s->body), "BARRIER()")) source_add(s, "BARRIER();");
    const char *whole = spelt(
        l, "(BUFFER(u32, rejected)%s%s) {\nBIND(u32, rejected)\nif (*rejected) return;\n%s%s}\n",
        text_chars(&s->buffers), text_chars(&s->numbers), text_chars(&s->head),
        text_chars(&s->body));
    return failed(&l->kept->env->error) ? NULL : function_with_text(l->gpu, s->stem, whole);
}

void source_launch(source *s, int64_t groups) {
    if (!s || !groups) return;
    lowering *l = s->lowering;
    l->is_beyond_device |=
        s->place_count > MOST_PLACES || groups > INT32_MAX ||
        2 * (1 + s->place_count) + s->value_count > l->gpu->runtime->most_parameters;
    const gpu_function *f = l->is_beyond_device ? NULL : function_of_source(s);
    if (!f) return;
    const int64_t *numbers =
        arena_copy(l->kept, s->values, (size_t)s->value_count, sizeof *numbers);
    add_lowered_step(l, (lowered_step){STEP_LAUNCH, s->places, s->place_count, f, numbers,
                                       s->value_count, .size = groups});
}
