#include "entries.h"

#include <ctype.h>
#include <string.h>

enum { ENOUGH_NAMES = 60, LONGEST_COMPARED = 255 };

static void grow(job *j, entries *list) {
    entries old = *list;
    list->room = 2 * old.room + 8;
    list->names = job_alloc(j, list->room, sizeof *list->names);
    list->values = job_alloc(j, list->room, sizeof *list->values);
    for (size_t i = 0; i < old.count; i++) {
        list->names[i] = old.names[i];
        list->values[i] = old.values[i];
    }
}

void add_entry(job *j, entries *list, const char *name, ct_value value) {
    if (list->count == list->room) grow(j, list);
    list->names[list->count] = name;
    list->values[list->count++] = value;
}

void add_name(job *j, entries *list, const char *name) { add_entry(j, list, name, CT_NONE); }

static size_t position_of(const entries *list, const char *name) {
    size_t i = 0;
    while (i < list->count && strcmp(list->names[i], name) != 0) i++;
    return i;
}

bool has_name(const entries *list, const char *name) {
    return position_of(list, name) < list->count;
}

ct_value find_entry(const entries *list, const char *name) {
    size_t i = position_of(list, name);
    return i < list->count ? list->values[i] : CT_NONE;
}

void add_dict(job *j, entries *list, ct_value dict) {
    for (size_t i = 0; i < ct_length(dict); i++)
        add_entry(j, list, ct_dict_key(dict, i), ct_at(dict, i));
}

ct_value as_dict(const job *j, const entries *list) {
    return ct_dict(j->ct, list->names, list->values, list->count);
}

const char *names_text(job *j, const entries *list) {
    const char *text = list->count ? "" : "none";
    for (size_t i = 0; i < list->count; i++) {
        if (strlen(text) > ENOUGH_NAMES)
            return job_text(j, "%s and %zu more", text, list->count - i);
        text = job_text(j, "%s%s\"%.100s\"", text, i ? ", " : "", list->names[i]);
    }
    return text;
}

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* Levenshtein's, without regard to case. */
static size_t edit_distance(const char *a, const char *b) {
    size_t row[LONGEST_COMPARED + 1], length = strlen(b);
    if (length > LONGEST_COMPARED) return SIZE_MAX;
    for (size_t k = 0; k <= length; k++) row[k] = k;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t k = 1; k <= length; k++) {
            bool differs = tolower((unsigned char)*a) != tolower((unsigned char)b[k - 1]);
            size_t replaced = diagonal + differs;
            diagonal = row[k];
            row[k] = smaller(replaced, smaller(row[k], row[k - 1]) + 1);
        }
    }
    return row[length];
}

const char *suggestion(job *j, const entries *known, const char *wrong) {
    size_t length = strlen(wrong), nearest = SIZE_MAX;
    const char *best = NULL;
    for (size_t i = 0; i < known->count; i++) {
        size_t distance = edit_distance(known->names[i], wrong);
        bool is_part = length >= 3 && strstr(known->names[i], wrong);
        if (distance >= nearest || (distance > (length + 2) / 3 - (length == 1) && !is_part))
            continue;
        nearest = distance;
        best = known->names[i];
    }
    return best ? job_text(j, "; did you mean \"%s\"?", best) : "";
}

/* The longest known name with which the list starts, or NULL. */
static const char *leading_name(const char *text, const entries *known) {
    const char *best = NULL;
    for (size_t i = 0; i < known->count; i++) {
        const char *name = known->names[i];
        size_t length = strlen(name);
        if (strncmp(text, name, length) == 0 && (!text[length] || text[length] == ',') &&
            (!best || length > strlen(best)))
            best = name;
    }
    return best;
}

static void refuse_name(job *j, const char *text, const entries *known, const char *what) {
    const char *wrong = job_text(j, "%.*s", (int)strcspn(text, ","), text);
    const char *hint = suggestion(j, known, wrong);
    if (!*hint) hint = job_text(j, "; it has %s", names_text(j, known));
    ct_fail(j->ct, CT_ERROR_ARGUMENT, "the model has no %s \"%.200s\"%s", what, wrong, hint);
}

entries split_names(job *j, const char *text, const entries *known, const char *what) {
    entries list = {0};
    for (;; text++) {
        const char *name = leading_name(text, known);
        if (!name) name = leading_name(text += strspn(text, " "), known);
        if (!name) {
            refuse_name(j, text, known, what);
            return list;
        }
        if (!has_name(&list, name)) add_name(j, &list, name);
        text += strlen(name);
        if (!*text) return list;
    }
}
