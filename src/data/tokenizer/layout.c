#include "parts.h"

static bool add_item(ct_context *ct, layout *l, int32_t id, json_int_t type) {
    if (l->count == MAX_LAYOUT || type < 0 || type > UINT8_MAX)
        return refuse_damage(ct, "a template is too long, or has a type id that is out of range");
    l->items[l->count++] = (struct layout_item){id, (uint8_t)type};
    return true;
}

static bool add_text(ct_context *ct, layout *l, const json_t *piece, bool is_pair) {
    const char *name = json_span(json_object_get(piece, "id")).bytes;
    int32_t id = strcmp(name, "A") == 0 ? FIRST_TEXT : SECOND_TEXT;
    if (id == SECOND_TEXT && (!is_pair || strcmp(name, "B") != 0))
        return refuse_damage(ct, "a template names a text that there is not");
    for (size_t i = 0; i < l->count; i++)
        if (l->items[i].id == id) return refuse_part(ct, "template, which repeats the text", name);
    return add_item(ct, l, id, json_integer_value(json_object_get(piece, "type_id")));
}

static bool add_special(ct_context *ct, layout *l, const json_t *piece, const json_t *specials) {
    const char *name = json_span(json_object_get(piece, "id")).bytes;
    const json_t *ids = json_object_get(json_object_get(specials, name), "ids");
    json_int_t type = json_integer_value(json_object_get(piece, "type_id"));
    if (!json_is_array(ids))
        return refuse_damage(ct, "a template names a token that it does not define");
    for (size_t i = 0; i < json_array_size(ids); i++) {
        int32_t id = 0;
        if (!read_id(ct, json_array_get(ids, i), &id) || !add_item(ct, l, id, type)) return false;
    }
    return true;
}

static bool read_template(ct_context *ct, layout *l, const json_t *json, bool is_pair) {
    const json_t *pieces = json_object_get(json, is_pair ? "pair" : "single");
    if (!json_is_array(pieces)) return refuse_damage(ct, "a template is missing");
    for (size_t i = 0; i < json_array_size(pieces); i++) {
        const json_t *piece = json_array_get(pieces, i), *text = json_object_get(piece, "Sequence");
        bool ok = text ? add_text(ct, l, text, is_pair)
                       : add_special(ct, l, json_object_get(piece, "SpecialToken"),
                                     json_object_get(json, "special_tokens"));
        if (!ok) return false;
    }
    return true;
}

static bool read_bert(ct_context *ct, layout *single, layout *pair, const json_t *json) {
    int32_t cls = 0, sep = 0;
    if (!read_id(ct, json_array_get(json_object_get(json, "cls"), 1), &cls) ||
        !read_id(ct, json_array_get(json_object_get(json, "sep"), 1), &sep))
        return false;
    *single = (layout){{{cls, 0}, {FIRST_TEXT, 0}, {sep, 0}}, 3};
    *pair =
        has_type(json, "RobertaProcessing")
            ? (layout){{{cls, 0}, {FIRST_TEXT, 0}, {sep, 0}, {sep, 0}, {SECOND_TEXT, 0}, {sep, 0}},
                       6}
            : (layout){{{cls, 0}, {FIRST_TEXT, 0}, {sep, 0}, {SECOND_TEXT, 1}, {sep, 1}}, 5};
    return true;
}

static bool read_processor(ct_context *ct, layout *single, layout *pair, const json_t *json) {
    /* ByteLevel changes only the tokens' offsets. */
    if (is_absent(json) || has_type(json, "ByteLevel")) return true;
    if (has_type(json, "Sequence")) {
        const json_t *list = json_object_get(json, "processors");
        for (size_t i = 0; i < json_array_size(list); i++)
            if (!read_processor(ct, single, pair, json_array_get(list, i))) return false;
        return json_is_array(list) || refuse_damage(ct, "a Sequence has no list");
    }
    if (single->count) return refuse_part(ct, "second post-processor", part_type(json));
    if (has_type(json, "TemplateProcessing"))
        return read_template(ct, single, json, false) && read_template(ct, pair, json, true);
    if (has_type(json, "BertProcessing") || has_type(json, "RobertaProcessing"))
        return read_bert(ct, single, pair, json);
    return refuse_part(ct, "post-processor", part_type(json));
}

bool read_layouts(ct_context *ct, layout *single, layout *pair, json_t *json) {
    if (!read_processor(ct, single, pair, json)) return false;
    if (!single->count) *single = (layout){{{FIRST_TEXT, 0}}, 1};
    if (!pair->count) *pair = (layout){{{FIRST_TEXT, 0}, {SECOND_TEXT, 1}}, 2};
    return true;
}
