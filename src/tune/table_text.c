/* Decides whether a table's inputs are text, and how that reaches the model. */
#include "tune/table_source.h"

#include "data/json_file.h"

#include <string.h>

#define TOKENIZER_KEY "tokenizer"
#define LENGTH_KEY "max_length"
enum { USUAL_LIMIT = 512, LONGEST_TEXT = 1 << 24 };

static bool is_causal(const table_source *s) { return s->t->options.loss == CT_LOSS_CAUSAL_LM; }

static token_role role_of(const ct_onnx_port *port) {
    if (strstr(port->name, "mask")) return ROLE_MASK;
    if (strstr(port->name, "type") || strstr(port->name, "segment")) return ROLE_TYPES;
    return strstr(port->name, "position") ? ROLE_POSITIONS : ROLE_IDS;
}

static bool has_token_axes(const ct_onnx_port *port) {
    return port->shape.count == 2 || port->shape.count <= 0;
}

static bool takes_ids(const ct_onnx_port *port) {
    return role_of(port) == ROLE_IDS && has_token_axes(port) && port->dtype > CT_BOOL &&
           !ct_dtype_is_float(port->dtype);
}

/* The columns. */

static bool wants_text(const table_source *s, const ct_onnx_port **ports, int count) {
    bool has_ids = false, has_words = false;
    for (int i = 0; i < count; i++)
        has_ids |= takes_ids(ports[i]) && find_column(s, ports[i]->name) == NO_COLUMN;
    for (int64_t i = 0; i < s->table.column_count; i++)
        has_words |= s->is_spare[i] && s->table.columns[i].has_words;
    return has_ids && has_words && !json_object_get(s->t->recipe, COLUMNS_KEY);
}

static int64_t only_spare_column(const table_source *s) {
    column_list spare = spare_columns(s);
    int64_t column = spare.count == 1 ? spare.items[0] : NO_COLUMN;
    if (column == NO_COLUMN)
        refuse_table(s, "the model takes text, so say with --text which column holds it, of %s",
                     list_columns(s, spare, &(onnx_listing){0}));
    else
        task_note(s->t, "The text is taken from the column \"%s\".", s->table.columns[column].name);
    ct_free(s->ct, spare.items);
    return column;
}

static int64_t needed_column(const table_source *s, const char *name, const char *purpose) {
    int64_t column = find_column(s, name);
    if (name && column == NO_COLUMN) lacks_column(s, name, strlen(name), purpose);
    return column;
}

/* A language model's target is its text, so either option may name that. The target may also be the
 * ids' name, as it is for arrays. */
static int64_t text_column(const table_source *s, const char *name) {
    const char *target = is_causal(s) ? s->t->options.target : NULL;
    if (!name && target && !strstr(target, "_ids")) return needed_column(s, target, "for --target");
    int64_t column = name ? needed_column(s, name, "for --text") : only_spare_column(s);
    int64_t other = find_column(s, target);
    if (other != NO_COLUMN && other != column && s->deciding)
        refuse_table(s, "causal-lm learns the text itself, so --target must name the same column; "
                        "to join a second column to it, use --text-pair");
    return column;
}

/* The model's inputs. */

static void add_role(text_fields *text, const char *name, token_role role) {
    text->names[text->count] = name;
    text->roles[text->count++] = role;
}

static bool assign_roles(table_source *s, const ct_onnx_port **ports, int count) {
    text_fields *text = &s->text;
    bool has[ROLE_TARGET] = {false};
    for (int i = 0; i < count; i++) {
        const ct_onnx_port *port = ports[i];
        token_role role = role_of(port);
        if (has[role] || !(role == ROLE_IDS ? takes_ids(port) : has_token_axes(port)))
            return fail_on_file(s->ct, s->t->model_path, CT_ERROR_ARGUMENT,
                                "text cannot fill its input \"%s\", %s: it fills only token ids, a "
                                "mask, token types and positions, each [batch,tokens]",
                                port->name, port->type);
        has[role] = true;
        add_role(text, port->name, role);
        if (port->shape.count == 2 && port->shape.values[1] > 0)
            text->fixed_length = port->shape.values[1];
    }
    if (is_causal(s) && s->t->purpose != TO_PREDICT) add_role(text, NULL, ROLE_TARGET);
    text->sees_padding = !has[ROLE_MASK] && !is_causal(s);
    return has[ROLE_IDS] || fail_on_file(s->ct, s->t->model_path, CT_ERROR_ARGUMENT,
                                         "it has no input for token ids");
}

/* The tokenizer. */

static bool open_tokenizer(table_source *s) {
    const task *t = s->t;
    char near[PATH_MAX];
    const char *path = t->options.tokenizer;
    json_t *json = path ? NULL : json_incref(json_object_get(t->recipe, TOKENIZER_KEY));
    if (!json && !path) {
        if (!task_find_file(t, "tokenizer.json", near))
            return fail_on_file(s->ct, t->model_path, CT_ERROR_FILE,
                                "there is no tokenizer.json beside it or in the folder above; give "
                                "its path with --tokenizer");
        path = near;
    }
    if (path) json = read_json_file(s->ct, path);
    if (json) s->text.tokenizer = tokenizer_new(s->ct, json, path ? path : t->model_path);
    if (s->text.tokenizer && s->deciding) recipe_set(t, TOKENIZER_KEY, json_incref(json));
    json_decref(json);
    return !ct_failed(s->ct);
}

/* The length. */

static int64_t at_most(int64_t length, double limit) {
    return limit >= 1 && limit < (double)length ? (int64_t)limit : length;
}

static int64_t usual_length(const table_source *s) {
    static const char *const limits[][2] = {{"config.json", "max_position_embeddings"},
                                            {"config.json", "n_positions"},
                                            {"tokenizer_config.json", "model_max_length"}};
    const char *places[] = {s->t->model_path, s->t->options.tokenizer};
    int64_t length = at_most(USUAL_LIMIT, (double)tokenizer_max_length(s->text.tokenizer));
    for (size_t k = 0; k < 2 && places[k]; k++) {
        for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
            char path[PATH_MAX];
            if (!find_file_near(s->ct, places[k], limits[i][0], path)) continue;
            /* No limit is written as an integer of 31 digits. */
            json_t *config = read_json_if_any(s->ct, path, JSON_DECODE_INT_AS_REAL);
            length = at_most(length, json_number_value(json_object_get(config, limits[i][1])));
            json_decref(config);
        }
    }
    return length;
}

static int64_t given_length(const table_source *s) {
    int64_t option = s->t->options.max_length;
    return option ? option : json_integer_value(json_object_get(s->t->recipe, LENGTH_KEY));
}

static bool choose_length(table_source *s) {
    text_fields *text = &s->text;
    int64_t given = given_length(s), limit = text->fixed_length ? text->fixed_length : LONGEST_TEXT;
    if (given < 0 || given > limit)
        return fail_on_file(s->ct, s->t->model_path, CT_ERROR_ARGUMENT,
                            "--max-length must be 1 to %lld for it", (long long)limit);
    text->max_length = given ? given : text->fixed_length ? text->fixed_length : usual_length(s);
    return !ct_failed(s->ct);
}

bool plan_text(table_source *s) {
    const task *t = s->t;
    const ct_onnx_port *ports[MAX_FIELDS];
    int count = inputs_to_feed(s, ports);
    const char *name = t->options.text;
    if (!name) name = json_string_value(json_object_get(t->recipe, "text"));
    if (!name && !is_causal(s) && !t->options.text_pair && !wants_text(s, ports, count))
        return !ct_failed(s->ct);

    text_fields *text = &s->text;
    text->column = text_column(s, name);
    text->pair_column = needed_column(s, t->options.text_pair, "for --text-pair");
    if (ct_failed(s->ct) || !assign_roles(s, ports, count) || !open_tokenizer(s)) return false;
    text->pad_id = tokenizer_pad_id(text->tokenizer);
    plan_tokens(s);
    if (s->deciding && !name)
        recipe_set(t, "text", json_string(s->table.columns[text->column].name));
    return choose_length(s);
}

bool settle_text_length(table_source *s) {
    text_fields *text = &s->text;
    if (text->truncated)
        task_note(s->t, "%s: %lld of %lld texts are cut to %lld tokens%s.", s->table.path,
                  (long long)text->truncated, (long long)s->base.rows, (long long)text->max_length,
                  text->fixed_length == text->max_length ? "" : "; --max-length changes that");
    if (text->sees_padding && !text->fixed_length) {
        if (s->deciding && !given_length(s)) text->max_length = padded_length(text, text->longest);
        text->fixed_length = text->max_length;
        if (s->deciding)
            task_note(s->t,
                      "The model has no attention mask, so every text is padded or cut to "
                      "%lld tokens; --max-length changes that.",
                      (long long)text->max_length);
    }
    if (!s->deciding) return true;
    if (is_causal(s) && !text->ended && tokenizer_end_id(text->tokenizer) >= 0)
        task_note(s->t, "No text ends with the tokenizer's end token, such as <|endoftext|>. Add "
                        "it to each if the model should learn where to stop.");
    return recipe_set(s->t, LENGTH_KEY, json_integer(text->max_length));
}
