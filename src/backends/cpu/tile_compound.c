/* Joins trees of steps into single steps, where the kernels have a compound loop for them. */
#include "backends/cpu/tile.h"

#include <string.h>

enum { UNBOUND = -1 };

typedef struct matcher {
    const tile_program *program;
    tile_step *steps;
    int uses[MAX_TILE_STEPS]; /* By other steps. */
} matcher;

/* How far a formula has been read, and the step that each of its letters stands for. */
typedef struct match {
    const char *text;
    int letters[COMPOUND_MAX_ARGS];
    unsigned uniform; /* Which of them are. */
} match;

static bool match_operator(const matcher *m, const tile_step *s, match *found);

/* Reads `word` if it comes next. */
static bool accept(match *found, const char *word) {
    const char *text = found->text;
    while (*word && *word == *text) word++, text++;
    if (!*word) found->text = text;
    return !*word;
}

static bool bind_letter(match *found, int step, bool uniform) {
    int letter = *found->text++ - 'a';
    if (found->letters[letter] == UNBOUND) found->letters[letter] = step;
    found->uniform |= (unsigned)uniform << letter;
    return found->letters[letter] == step;
}

static bool match_argument(const matcher *m, const tile_step *user, int i, match *found) {
    int step = user->args[i];
    bool uniform = user->uniform >> i & 1;
    if (*found->text != '(') return bind_letter(found, step, uniform);
    /* A value inside a compound reaches no other step, and no memory. */
    return !uniform && m->uses[step] == 1 && m->steps[step].buffer < 0 &&
           match_operator(m, &m->steps[step], found);
}

/* Leaves `found` as it was if it fails. */
static bool match_arguments(const matcher *m, const tile_step *s, bool swapped, match *found) {
    match attempt = *found;
    for (int i = 0; i < s->arg_count; i++)
        if (!accept(&attempt, " ") || !match_argument(m, s, swapped ? 1 - i : i, &attempt))
            return false;
    *found = attempt;
    return true;
}

static bool match_operator(const matcher *m, const tile_step *s, match *found) {
    if (s->code != TILE_VECTOR || !accept(found, "(") || !accept(found, s->op->name)) return false;
    bool matched = match_arguments(m, s, false, found) ||
                   (s->op->flags & OP_COMMUTATIVE && match_arguments(m, s, true, found));
    return matched && accept(found, ")");
}

static bool is_input(const match *found, int step) {
    for (int i = 0; i < COMPOUND_MAX_ARGS; i++)
        if (found->letters[i] == step) return true;
    return false;
}

static void retire_inner_steps(const matcher *m, const tile_step *s, const match *found) {
    for (int i = 0; i < s->arg_count; i++) {
        if (is_input(found, s->args[i])) continue;
        tile_step *inner = &m->steps[s->args[i]];
        retire_inner_steps(m, inner, found);
        inner->code = TILE_SKIP;
        inner->arg_count = 0;
    }
}

static void try_compound(const matcher *m, tile_step *root, const compound_entry *compound) {
    match found = {.text = compound->formula};
    for (int i = 0; i < COMPOUND_MAX_ARGS; i++) found.letters[i] = UNBOUND;
    /* All that a formula of one operator saves is a call for each line. */
    if (!match_operator(m, root, &found) || !(root->by_lines || strchr(compound->formula + 1, '(')))
        return;

    retire_inner_steps(m, root, &found);
    root->code = TILE_COMPOUND;
    root->compound = compound->run;
    root->uniform = found.uniform;
    root->arg_count = 0;
    for (int i = 0; i < COMPOUND_MAX_ARGS && found.letters[i] != UNBOUND; i++) {
        root->args[root->arg_count++] = (uint8_t)found.letters[i];
        root->by_lines |= !is_flat(m->program, root, i);
    }
}

void tile_join_compounds(tile_program *p, const cpu_level *level) {
    matcher m = {p, .steps = p->steps};
    for (const tile_step *s = p->steps; s < p->steps + p->count; s++)
        for (int i = 0; i < s->arg_count; i++) m.uses[s->args[i]]++;

    /* Backwards, so that a large formula is tried before a smaller one takes a part of it. */
    for (int i = p->count - 1; i >= 0; i--) {
        tile_step *s = &p->steps[i];
        const float_kernels *kernels = kernels_for(level, s->dtype);
        if (!kernels) continue;
        const compound_entry *e = kernels->compounds;
        for (; e->formula && s->code == TILE_VECTOR; e++) try_compound(&m, s, e);
    }
}
