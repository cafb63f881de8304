/* A row's tokens: into the spool, and from there into a batch. The ids come first, then the types.
 * Padding goes at the end. */
#include "tune/table_source.h"

#include <string.h>

enum { SHORTEST_BATCH = 8 };

typedef struct token_place {
    uint64_t offset;
    int64_t length;
} token_place;

void plan_tokens(table_source *s) {
    s->text.offset = add_to_record(s, sizeof(token_place));
    s->text.spool = spool_open(s->ct, s->table.path);
}

bool read_text(table_source *s, encoding *out) {
    const text_fields *text = &s->text;
    table_cell first, second = {0};
    if (!table_text(&s->table, text->column, &first) ||
        (text->pair_column != NO_COLUMN && !table_text(&s->table, text->pair_column, &second)))
        return false;
    if (!first.length) return table_refuse(&s->table, text->column, "is empty; fill it in");
    if (!tokenizer_encode(text->tokenizer, (text_span){first.bytes, first.length},
                          (text_span){second.bytes, second.length}, (size_t)text->max_length, out))
        return blame_file(s->ct, s->table.path);
    return out->length || table_refuse(&s->table, text->column, "has no tokens; fill it in");
}

bool keep_tokens(table_source *s, const encoding *e) {
    text_fields *text = &s->text;
    token_place place = {text->spool.size, (int64_t)e->length};
    memcpy(s->record + text->offset, &place, sizeof place);
    if (place.length > text->longest) text->longest = place.length;
    text->truncated += e->truncated;
    text->ended += e->ids[e->length - 1] == tokenizer_end_id(text->tokenizer);
    return spool_write(&text->spool, e->ids, e->length * sizeof *e->ids) &&
           spool_write(&text->spool, e->types, e->length);
}

static token_place place_of(const table_source *s, int64_t row) {
    token_place place;
    memcpy(&place, record_of(s, row) + s->text.offset, sizeof place);
    return place;
}

int64_t row_length(const source *s, int64_t row) {
    return place_of((const table_source *)s, row).length;
}

/* 8, 16, 24, 32, 48, 64, 96 and so on. */
int64_t padded_length(const text_fields *text, int64_t length) {
    int64_t padded = SHORTEST_BATCH;
    while (padded < length) padded *= 2;
    if (padded > 2 * (int64_t)SHORTEST_BATCH && padded / 4 * 3 >= length) padded = padded / 4 * 3;
    return padded < text->max_length ? padded : text->max_length;
}

void describe_tokens(const table_source *s, batch *b) {
    const text_fields *text = &s->text;
    int64_t longest = 0;
    for (int64_t i = 0; text->count && i < b->count; i++) {
        int64_t length = place_of(s, b->rows[i]).length;
        if (length > longest) longest = length;
    }
    int64_t length = text->fixed_length ? text->fixed_length : padded_length(text, longest);
    for (int i = 0; i < text->count; i++)
        b->fields[i] = (field){text->names[i], CT_I64, 2, {b->count, length}, NULL};
    b->field_count = text->count;
}

static int64_t token_value(const text_fields *text, token_role role, token_place place, int64_t i) {
    if (role == ROLE_POSITIONS) return i;
    if (role == ROLE_MASK) return i < place.length;
    if (i >= place.length)
        return role == ROLE_IDS ? text->pad_id : role == ROLE_TARGET ? IGNORED_LABEL : 0;
    const char *ids = text->tokens.bytes + place.offset;
    int32_t id;
    if (role == ROLE_TYPES) return (uint8_t)ids[(size_t)place.length * sizeof id + (size_t)i];
    memcpy(&id, ids + (size_t)i * sizeof id, sizeof id);
    return id;
}

void fill_tokens(const table_source *s, const batch *b) {
    for (int k = 0; k < s->text.count; k++) {
        int64_t *out = b->fields[k].data;
        for (int64_t row = 0; row < b->count; row++) {
            token_place place = place_of(s, b->rows[row]);
            for (int64_t i = 0; i < b->fields[k].shape[1]; i++)
                *out++ = token_value(&s->text, s->text.roles[k], place, i);
        }
    }
}
