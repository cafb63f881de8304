/* Dense linear algebra, by ops/factorings.h. */
#include "export/steps/step.h"
#include "ops/solve.h"

static int64_t size_from_end(const ir_type *t, int place) {
    return t->shape.dims[t->shape.rank - place];
}

static const char *matrix_of(step_writer *s, const char *data, int64_t rows, int64_t columns,
                             const char *index) {
    return SPELT(s->exporter, "matrix_at(%s, %s, %" PRId64 ", %" PRId64 ", %s)", data,
                 truth(in_type(s, 0)->dtype == CT_F32), rows, columns, index);
}

static int64_t order_of(const step_writer *s) { return size_from_end(in_type(s, 0), 1); }

static const char *square_of(step_writer *s, const char *data, const char *index) {
    return matrix_of(s, data, order_of(s), order_of(s), index);
}

static const char *pivots_of(step_writer *s, const char *data, const char *index) {
    return SPELT(s->exporter, "part_of(%s, %s, %" PRId64 ")", data, index,
                 order_of(s) * (int64_t)sizeof(int64_t));
}

static void for_each_matrix(step_writer *s, const char *call) {
    shape batch = batch_of(out_type(s, 0)->shape);
    statement(s, "for (long i = 0; i < %" PRId64 "; i++)", shape_count(&batch));
    s->depth++;
    statement(s, "%s;", call);
    s->depth--;
}

static void write_lu(step_writer *s) {
    copy_input(s, 0, LU_FACTORS);
    for_each_matrix(s, SPELT(s->exporter, "find_lu(%s, %s, %s, %s)",
                             square_of(s, output(s, LU_FACTORS), "i"),
                             pivots_of(s, output(s, LU_PIVOTS), "i"),
                             matrix_of(s, output(s, LU_SIGN), 1, 1, "i"),
                             matrix_of(s, output(s, LU_LOG_DET), 1, 1, "i")));
}

static void write_cholesky(step_writer *s) {
    copy_input(s, 0, 0);
    for_each_matrix(s, SPELT(s->exporter, "((u8 *)%s)[i] = find_cholesky(%s)", output(s, 1),
                             square_of(s, output(s, 0), "i")));
}

static void write_lu_solve(step_writer *s) {
    exporter *e = s->exporter;
    shape own = batch_of(in_type(s, 0)->shape), batch = batch_of(out_type(s, 0)->shape);
    layout dense = layout_dense(&own), spread = layout_broadcast(&dense, &own, &batch);
    const char *which =
        shape_equal(&own, &batch)
            ? "i"
            : SPELT(e, "offset_of(i, %d, (const long[])%s, (const long[])%s)", batch.rank,
                    braced(e, batch.dims, batch.rank), braced(e, spread.strides, batch.rank));
    copy_input(s, 3, 0);
    for_each_matrix(
        s, SPELT(e, "solve_one(%s, %s, %s, %s)", square_of(s, input(s, 1), which),
                 pivots_of(s, input(s, 2), which),
                 truth(((const lu_solve_attrs *)s->node->attrs)->transposed),
                 matrix_of(s, output(s, 0), order_of(s), size_from_end(out_type(s, 0), 1), "i")));
}

static void write_cofactors(step_writer *s) {
    copy_input(s, 0, 1);
    for_each_matrix(s, SPELT(s->exporter, "find_cofactors(%s, %s, %s)",
                             square_of(s, output(s, 1), "i"), pivots_of(s, output(s, 2), "i"),
                             square_of(s, output(s, 0), "i")));
}

const step_kind factor_steps[] = {
    {"lu", write_lu},
    {"cholesky", write_cholesky},
    {"lu_solve", write_lu_solve},
    {"cofactors", write_cofactors},
    {0},
};
