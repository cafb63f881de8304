/* A table's columns of numbers, as the model's inputs. */
#include "tune/table_source.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { WILD_RATIO = 1000 };

/* Narrower types are converted when the model is called. */
static ct_dtype kept_dtype(ct_dtype declared) {
    if (declared == CT_F64) return CT_F64;
    return declared == CT_NO_DTYPE || ct_dtype_is_float(declared) ? CT_F32 : CT_I64;
}

number_field *add_number_field(table_source *s, const ct_onnx_port *port, column_list columns) {
    number_field *f = &s->numbers[s->number_count++];
    *f = (number_field){.port = port, .columns = columns};
    for (size_t i = 0; i < columns.count; i++) f->width += s->table.columns[columns.items[i]].width;
    ct_dtype dtype = port ? kept_dtype(port->dtype) : float_target_dtype(s->t);
    f->form = (field){port ? port->name : NULL, dtype, 2, {0, (int64_t)f->width}, NULL};
    f->offset = add_to_record(s, f->width * ct_dtype_size(dtype));
    return f;
}

static const char *way_to_fit(const table_source *s, const number_field *f, size_t wanted) {
    if (f->width < wanted) return "check --target and --ignore, and that no column is missing";
    if (strcmp(s->table.columns[f->columns.items[0]].name, "Unnamed: 0") == 0)
        return "the first has no name, as the index that pandas writes: pass --ignore 'Unnamed: 0'";
    return "name those that are no inputs, such as an id or a label, with --ignore";
}

/* Gives the field the shape that its input declares. One dynamic axis takes what is left. */
static bool fit_shape(const table_source *s, number_field *f) {
    ct_dims shape = f->port->shape;
    if (shape.count > CT_MAX_RANK)
        return refuse_table(s, "the input \"%s\" has too many axes", f->port->name);
    size_t fixed = 1;
    int64_t *dynamic = shape.count <= 0 ? &f->form.shape[1] : NULL;
    if (!dynamic) f->form.rank = shape.count;
    for (int64_t i = 1; i < shape.count; i++) {
        f->form.shape[i] = shape.values[i];
        if (shape.values[i] < 0 && dynamic)
            return refuse_table(s,
                                "a row does not tell the sizes of the input \"%s\", %s; give "
                                "the data as an .npz file",
                                f->port->name, f->port->type);
        if (shape.values[i] < 0)
            dynamic = &f->form.shape[i];
        else if (__builtin_mul_overflow(fixed, shape.values[i], &fixed))
            fixed = SIZE_MAX;
    }
    if (f->width && f->width >= fixed &&
        (dynamic ? fixed && f->width % fixed == 0 : f->width == fixed)) {
        if (dynamic) *dynamic = (int64_t)(f->width / fixed);
        return true;
    }
    return refuse_table(s,
                        "the input \"%s\", %s, takes %s%zu numbers a row, but there are %zu, in "
                        "the columns %s; %s",
                        f->port->name, f->port->type, dynamic ? "a multiple of " : "", fixed,
                        f->width, list_columns(s, f->columns, &(onnx_listing){0}),
                        way_to_fit(s, f, fixed ? fixed : 1));
}

static int64_t spare_column(const table_source *s, const char *name) {
    int64_t column = find_column(s, name);
    return column != NO_COLUMN && s->is_spare[column] ? column : NO_COLUMN;
}

static bool feed_by_name(table_source *s, const ct_onnx_port **ports, int count) {
    if (s->deciding) json_object_del(s->t->recipe, COLUMNS_KEY);
    for (int i = 0; i < count; i++) {
        const char *name = ports[i]->name;
        int64_t column = spare_column(s, name);
        if (column == NO_COLUMN)
            return lacks_column(s, name, strlen(name),
                                "for the model's input of that name (a model with several inputs "
                                "needs a column for each, or --text)");
        column_list one = new_columns(s);
        if (!one.items) return false;
        one.items[one.count++] = column;
        if (!fit_shape(s, add_number_field(s, ports[i], one))) return false;
    }
    return true;
}

/* Those that the model was tuned on. While training, none if the table lacks one. */
static column_list recorded_columns(const table_source *s) {
    const json_t *names = json_object_get(s->t->recipe, COLUMNS_KEY);
    column_list columns = {ct_alloc(s->ct, json_array_size(names) + 1, sizeof(int64_t)), 0};
    for (size_t i = 0; columns.items && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        int64_t column = s->deciding ? spare_column(s, name) : find_column(s, name);
        columns.items[columns.count++] = column;
        if (column != NO_COLUMN) continue;
        name = name ? name : "";
        if (s->deciding)
            task_note(s->t,
                      "The model was tuned on a column \"%s\", which is no input now, so the "
                      "columns are taken in this table's order.",
                      name);
        else
            lacks_column(s, name, strlen(name), "like the one that the model was tuned on");
        columns.count = 0;
        break;
    }
    return columns;
}

bool plan_number_inputs(table_source *s) {
    const ct_onnx_port *ports[MAX_FIELDS];
    int count = inputs_to_feed(s, ports);
    if (!count) return false;
    int64_t named = spare_column(s, ports[0]->name);
    bool has_array = named != NO_COLUMN && s->table.columns[named].width > 1;
    if (count > 1 || has_array) return feed_by_name(s, ports, count);

    column_list columns = recorded_columns(s);
    if (!columns.count) {
        ct_free(s->ct, columns.items);
        columns = spare_columns(s);
    }
    return columns.items && fit_shape(s, add_number_field(s, ports[0], columns)) &&
           (!s->deciding || record_columns(s, COLUMNS_KEY, columns));
}

static bool fits_integer(table_number x, ct_dtype dtype) {
    int bits = dtype == CT_BOOL ? 1 : 8 * (int)ct_dtype_size(dtype);
    bool is_signed = dtype >= CT_I8;
    if (!x.is_whole || (x.whole < 0 && !is_signed)) return false;
    return bits == 64 || (x.whole < 0 ? ~x.whole : x.whole) >> (bits - is_signed) == 0;
}

static bool check_number(table_source *s, const number_field *f, int64_t column, table_number x) {
    if (!f->port && s->t->options.loss != CT_LOSS_MSE && (x.value < 0 || x.value > 1))
        return table_refuse(&s->table, column, "is no probability; make it 0 to 1, change --loss");
    bool is_integer = f->port && f->form.dtype == CT_I64;
    ct_dtype dtype = is_integer ? f->port->dtype : f->form.dtype;
    bool fits = is_integer ? fits_integer(x, dtype) : dtype == CT_F64 || fabs(x.value) <= FLT_MAX;
    return fits || table_refuse(&s->table, column, "does not fit the model's type %s; correct it",
                                ct_dtype_name(dtype));
}

bool read_number_field(table_source *s, const number_field *f) {
    char *out = s->record + f->offset;
    size_t size = ct_dtype_size(f->form.dtype);
    for (size_t i = 0; i < f->columns.count; i++) {
        int64_t column = f->columns.items[i];
        if (!table_numbers(&s->table, column, s->cell_numbers)) return false;
        for (size_t k = 0; k < s->table.columns[column].width; k++, out += size) {
            table_number x = s->cell_numbers[k];
            if (!check_number(s, f, column, x)) return false;
            s->largest[column] = fmax(s->largest[column], fabs(x.value));
            if (f->form.dtype == CT_F32)
                memcpy(out, &(float){(float)x.value}, size);
            else
                memcpy(out, f->form.dtype == CT_F64 ? (void *)&x.value : &x.whole, size);
        }
    }
    return true;
}

void note_scales(const table_source *s) {
    const number_field *f = &s->numbers[0];
    if (!s->deciding || !f->port || f->form.dtype == CT_I64) return;
    int64_t low = NO_COLUMN, high = f->columns.items[0];
    for (size_t i = 0; i < f->columns.count; i++) {
        int64_t column = f->columns.items[i];
        double size = s->largest[column];
        if (size > s->largest[high]) high = column;
        if (size > 0 && (low == NO_COLUMN || size < s->largest[low])) low = column;
    }
    if (low == NO_COLUMN || s->largest[high] < WILD_RATIO * s->largest[low]) return;
    task_note(s->t,
              "The numbers in the column \"%s\" are %.0f times as large as those in \"%s\". They "
              "are not rescaled, so unless the model does that, it will learn badly: bring the "
              "columns to like sizes, when predicting too.",
              s->table.columns[high].name, s->largest[high] / s->largest[low],
              s->table.columns[low].name);
}
