/* The schedule is program order, except that a task which needs no new memory runs as soon as it
 * can. So a parameter is updated while its gradient is still in the cache, and the gradients are
 * not all held at once. An update of some rows of a variable waits until it can run in place. */
#include "base/util.h"
#include "exec/graph.h"

typedef struct scheduler {
    task_graph *g;
    list order;
    list candidates; /* A stack of tasks that may just have become worth running early. */
    int fallible_left;
} scheduler;

static bool reads(const task *t, const buffer *b) {
    for (int i = 0; i < t->input_count; i++)
        if (t->operands[i] == b) return true;
    return false;
}

/* Running an update before this holds would cost it a copy. */
static bool can_overwrite(const scheduler *s, const task *t, const buffer *variable) {
    return is_past_failing(t, s->fallible_left) && variable->readers_left == reads(t, variable);
}

static bool is_free_to_run(const scheduler *s, const task *t) {
    if (t->scheduled || t->inputs_pending || t->keeps_place) return false;
    size_t taken = 0, freed = CACHE_LINE; /* So little is not worth waiting for. */
    for (int i = 0; i < t->output_count; i++) {
        const buffer *b = task_output(t, i);
        if (b->destination && !can_overwrite(s, t, b->destination)) return false;
        /* One loop may give the coefficients of many updates, which all wait for it. */
        bool is_scalar = b->bytes <= sizeof(double);
        if (!b->destination && b->kind == BUFFER_TEMPORARY && !is_scalar) taken += b->bytes;
    }
    for (int i = 0; i < t->input_count; i++) {
        const buffer *b = t->operands[i];
        if (b->kind == BUFFER_TEMPORARY && !b->destination && b->readers_left == 1 &&
            is_first_use(t, i))
            freed += b->bytes;
    }
    return taken <= freed;
}

/* In reverse, so that they come off the stack in program order. */
static bool consider(scheduler *s, const list *tasks) {
    for (int i = tasks->count - 1; i >= 0; i--)
        if (!list_push(s->g->arena, &s->candidates, tasks->items[i])) return false;
    return true;
}

static bool emit(scheduler *s, task *t) {
    t->scheduled = true;
    for (int i = 0; i < t->input_count; i++) {
        buffer *b = t->operands[i];
        if (is_first_use(t, i) && --b->readers_left == 1 && !consider(s, &b->readers)) return false;
    }
    for (int i = 0; i < t->output_count; i++) {
        const list *readers = &task_output(t, i)->readers;
        for (int j = 0; j < readers->count; j++) ((task *)readers->items[j])->inputs_pending--;
        if (!consider(s, readers)) return false;
    }
    if (t->fallible && --s->fallible_left <= 1 && !consider(s, &s->g->tasks)) return false;
    return list_push(s->g->arena, &s->order, t);
}

static bool emit_candidates(scheduler *s) {
    while (s->candidates.count) {
        task *t = s->candidates.items[--s->candidates.count];
        if (is_free_to_run(s, t) && !emit(s, t)) return false;
    }
    return true;
}

static bool has_urgent_reader(const buffer *b) {
    for (int i = 0; i < b->readers.count; i++) {
        const task *reader = b->readers.items[i];
        if (reader->fallible || reader->keeps_place || reader->is_needed_now) return true;
    }
    return false;
}

static void find_needed(const list *tasks) {
    for (int i = tasks->count - 1; i >= 0; i--) {
        task *t = tasks->items[i];
        for (int j = 0; j < t->output_count; j++)
            t->is_needed_now |= has_urgent_reader(task_output(t, j));
    }
}

static bool should_wait(const scheduler *s, const task *t) {
    if (t->inputs_pending) return true;
    for (int i = 0; !t->is_needed_now && i < t->input_count; i++)
        if (updates_rows(t, i) && !can_overwrite(s, t, t->operands[i])) return true;
    return false;
}

static bool emit_in_order(scheduler *s) {
    for (int i = 0; i < s->g->tasks.count; i++) {
        task *t = s->g->tasks.items[i];
        if (!emit_candidates(s) || (!t->scheduled && !should_wait(s, t) && !emit(s, t)))
            return false;
    }
    return true;
}

static task *first_unscheduled(const list *tasks) {
    int i = 0;
    while (((const task *)tasks->items[i])->scheduled) i++;
    return tasks->items[i];
}

bool graph_schedule(task_graph *g) {
    scheduler s = {g, .fallible_left = g->fallible_count};
    graph_reset_readers(g);
    find_needed(&g->tasks);
    if (!consider(&s, &g->tasks)) return false;
    while (s.order.count < g->tasks.count) {
        int before = s.order.count;
        if (!emit_in_order(&s)) return false;
        /* When all that are left wait for each other, one must bear its copy. */
        if (s.order.count == before && !emit(&s, first_unscheduled(&g->tasks))) return false;
    }
    g->tasks = s.order;
    return true;
}
