/* The host's arrays: layouts, overlaps, and when they are copied. */
#include "support/bindings.h"

#include "binding/binding.h"
#include "support/instances.h"

#include <stdlib.h>

static int count_stages(const ct_binding *b) {
    int count = 0;
    for (int i = 0; i < 2 * b->programs->array_count; i++) count += b->places[i].stage != NULL;
    return count;
}

/* ---- Any layout ---- */

enum { ROOM = 1 << 16, FILLER = 0x5a };

/* Each element is multiplied by its row-major position, so a mix-up of axes shows. */
static ct_value times_position(const ct_value *x, void *user) {
    (void)user;
    return ct_mul(*x, ct_cast(ct_iota(x->context, ct_shape(*x)), ct_dtype_of(*x)));
}

/* In the middle of `room`, with its axes in any order and direction, and perhaps gaps. */
static ct_array random_layout(uint64_t *seed, ct_array a, char *room, bool may_repeat) {
    int order[4] = {0};
    for (int i = 0; i < a.rank; i++) {
        int j = random_below(seed, i + 1);
        order[i] = order[j];
        order[j] = i;
    }
    bool has_gaps = random_below(seed, 2);
    int64_t stride = (int64_t)ct_dtype_size((ct_dtype)a.dtype);
    for (int i = 0; i < a.rank; i++) {
        if (has_gaps && random_below(seed, 2)) stride += 1 + random_below(seed, 8);
        int kind = random_below(seed, 5);
        a.strides[order[i]] = kind == 0 && may_repeat ? 0 : kind == 1 ? -stride : stride;
        if (a.strides[order[i]]) stride *= max_i64(a.shape[order[i]], 1);
    }
    a.data = room + ROOM / 2 + (random_below(seed, 4) ? 0 : 1);
    if (a.dtype == CT_F32 || a.dtype == CT_F64) a.gradient = (char *)a.data + ROOM;
    return a;
}

static int64_t offset_in(const ct_array *a, int64_t position) {
    int64_t offset = 0;
    for (int64_t i = a->rank - 1; i >= 0; position /= a->shape[i--])
        offset += position % a->shape[i] * a->strides[i];
    return offset;
}

static double get(const ct_array *a, const void *base, int64_t position) {
    double element;
    memcpy(&element, (const char *)base + offset_in(a, position),
           ct_dtype_size((ct_dtype)a->dtype));
    return load_real((ct_dtype)a->dtype, &element, 0);
}

static void set(const ct_array *a, void *base, int64_t position, double value) {
    double element;
    store_real((ct_dtype)a->dtype, &element, 0, value);
    memcpy((char *)base + offset_in(a, position), &element, ct_dtype_size((ct_dtype)a->dtype));
}

/* The arrays and their gradients, and a copy in which plain loops do the same work. */
static char rooms[2][4 * ROOM];
static void *twin(void *address) { return rooms[1] + ((char *)address - rooms[0]); }

static void check_layouts(uint64_t *seed, const ct_array *x, const ct_array *y, int64_t count) {
    memset(rooms[0], FILLER, sizeof *rooms);
    for (int64_t i = 0; i < count; i++) {
        set(x, x->data, i, random_below(seed, 4));
        if (y->gradient) set(y, y->gradient, i, random_below(seed, 4));
    }
    memcpy(rooms[1], rooms[0], sizeof *rooms);
    for (int64_t i = 0; i < count; i++) set(y, twin(y->data), i, (double)i * get(x, x->data, i));
    ct_binding *b = bind_unary(function_of(1, times_position, NULL), *x, *y, CT_NONE);
    expect_ok(cx);
    expect_run(b, ct_binding_call(b));
    assert_memory_equal(rooms[0], rooms[1], sizeof *rooms);

    if (x->gradient) {
        void *sums = twin(x->gradient);
        for (int64_t i = 0; i < count; i++) set(x, sums, i, 0);
        for (int64_t i = 0; i < count; i++)
            set(x, sums, i, get(x, sums, i) + (double)i * get(y, y->gradient, i));
        expect_run(b, ct_binding_forward(b, 0));
        expect_run(b, ct_binding_backward(b, 0, NULL, 0));
        assert_memory_equal(rooms[0], rooms[1], sizeof *rooms);
    }
    ct_binding_free(b);
}

TEST(any_layout_gives_what_plain_loops_do_and_leaves_the_gaps) {
    const ct_dtype dtypes[] = {CT_F64, CT_F32, CT_F64, CT_I32, CT_F16, CT_U8};
    for (uint64_t round = 0; round < 150; round++) {
        uint64_t seed = round;
        ct_scope scope = ct_scope_open(cx);
        ct_array like = {.dtype = dtypes[round % COUNT_OF(dtypes)], .rank = random_below(&seed, 5)};
        int64_t count = 1;
        for (int i = 0; i < like.rank; i++)
            count *= like.shape[i] = random_below(&seed, 30) ? 1 + random_below(&seed, 3) : 0;
        ct_array x = random_layout(&seed, like, rooms[0], true);
        ct_array y = random_layout(&seed, like, rooms[0] + (size_t)2 * ROOM, false);
        check_layouts(&seed, &x, &y, count);
        ct_scope_close(scope);
    }
}

static ct_value doubled(const ct_value *x, void *user) {
    (void)user;
    return ct_scale(*x, 2);
}

/* Large enough for the copies to be shared among threads. */
TEST(the_inside_of_a_grid_is_updated_and_its_border_is_not) {
    enum { ROWS = 403, COLUMNS = 301 };
    static double grid[COLUMNS][ROWS];
    for (int i = 0; i < ROWS * COLUMNS; i++) grid[i / ROWS][i % ROWS] = i;
    ct_array inside = ct_column_major(&grid[1][1], CT_F64, CT_DIMS(ROWS, COLUMNS));
    inside.shape[0] -= 2;
    inside.shape[1] -= 2;
    ct_binding *b = bind_unary(function_of(1, doubled, NULL), inside, inside, CT_NONE);
    expect_run(b, ct_binding_call(b));
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        int row = i % ROWS, column = i / ROWS;
        bool is_inside = row % (ROWS - 1) && column % (COLUMNS - 1);
        assert_true(grid[column][row] == (is_inside ? 2 * i : i));
    }
}

/* ---- Every operator ---- */

static ct_tensor with_axes_reversed(ct_tensor x) {
    int64_t rank = ct_shape(x).count, order[CT_MAX_RANK];
    for (int64_t i = 0; i < rank; i++) order[i] = rank - 1 - i;
    return ct_transpose(x, (ct_dims){order, rank});
}

/* Column-major, aligned only to an element, and with nothing after it for a kernel to read. */
static ct_array host_copy(ct_tensor x) {
    size_t element = ct_dtype_size(ct_dtype_of(x)), bytes = (size_t)ct_count(x) * element;
    char *block = malloc(element + bytes);
    assert_non_null(block);
    ct_copy_to(with_axes_reversed(x), block + element, bytes);
    return ct_column_major(block + element, ct_dtype_of(x), ct_shape(x));
}

static void free_copy(const ct_array *a) {
    free((char *)a->data - ct_dtype_size((ct_dtype)a->dtype));
}

static void check_sample(const instance *x) {
    if (x->largest < 20) return;
    ct_value expected = run_sample(x->in, (void *)x);
    if (ct_kind_of(expected) == CT_KIND_TENSOR) expected = ct_tuple(cx, &expected, 1);
    size_t count = ct_length(expected);
    ct_array in[MAX_INPUTS] = {0}, out[MAX_INPUTS] = {0};
    assert_in_range(count, 1, MAX_INPUTS);
    for (size_t i = 0; i < x->count; i++) in[i] = host_copy(x->in[i]);
    for (size_t i = 0; i < count; i++) out[i] = host_copy(ct_zeros_like(ct_at(expected, i)));

    ct_binding *b = ct_binding_new(function_for(x, run_sample), in, x->count, out, count, NULL);
    expect_ok(cx);
    expect_run(b, ct_binding_call(b));
    assert_int_equal(count_stages(b), 0);
    ct_binding_free(b);
    for (size_t i = 0; i < count; i++) {
        ct_tensor stored = with_axes_reversed(ct_at(expected, i));
        expect_close(ct_tensor_new(cx, ct_dtype_of(stored), ct_shape(stored), out[i].data), stored,
                     1e-12, x->name);
        free_copy(&out[i]);
    }
    for (size_t i = 0; i < x->count; i++) free_copy(&in[i]);
}

TEST(every_operator_works_on_the_hosts_memory) { each_instance(cx, CT_F64, check_sample); }

/* ---- Copies ---- */

static ct_value product(const ct_value *in, void *user) {
    (void)user;
    return ct_matmul(in[0], in[1]);
}

TEST(dense_arrays_in_any_order_are_not_copied) {
    double a[] = {1, 4, 2, 5, 3, 6}, v[] = {100, 10, 1}, y[4];
    ct_array in[] = {ct_column_major(a, CT_F64, CT_DIMS(2, 3)),
                     {&v[2], NULL, CT_F64, 2, {3, 2}, {-8, 0}}};
    ct_array out = ct_column_major(y, CT_F64, CT_DIMS(2, 2));
    ct_binding *b = ct_binding_new(function_of(2, product, NULL), in, 2, &out, 1, NULL);
    expect_run(b, ct_binding_call(b));
    EXPECT_DOUBLES(y, 321, 654, 321, 654);
    assert_int_equal(count_stages(b), 0);
}

TEST(elementwise_work_on_a_column_major_array_is_one_kernel_in_place) {
    double u[] = {1, 2, 3, 4, 5, 6};
    ct_array a = ct_column_major(u, CT_F64, CT_DIMS(2, 3));
    ct_binding *b = bind_unary(function_of(1, doubled, NULL), a, a, CT_NONE);
    expect_run(b, ct_binding_call(b));
    EXPECT_DOUBLES(u, 2, 4, 6, 8, 10, 12);
    assert_int_equal(count_stages(b), 0);
    assert_int_equal(b->passes[PASS_CALL].plan->main->step_count, 1);
}

static ct_value nested_sines(const ct_value *x, void *user) {
    (void)user;
    return ct_sin(ct_sin(ct_sin(*x)));
}

TEST(recomputing_leaves_only_the_argument_in_a_record) {
    enum { LENGTH = 64 };
    double u[LENGTH] = {1}, du[LENGTH] = {1};
    ct_array a = doubles(u, du, LENGTH);
    ct_binding *b = bind_unary(ct_recompute(function_of(1, nested_sines, NULL)), a, a, CT_NONE);
    assert_int_equal(b->programs->saved_bytes, sizeof u);
    expect_run(b, ct_binding_forward(b, 0));
    expect_run(b, ct_binding_backward(b, 0, NULL, 0));
    expect_doubles(du, NUMBERS(cos(1) * cos(sin(1)) * cos(sin(sin(1)))), 1e-14);
}

/* ---- Overlaps ---- */

enum { LONG = 5000 };

static ct_value reversed(const ct_value *x, void *user) {
    (void)user;
    return ct_flip(*x, CT_ALL_AXES);
}

TEST(a_result_may_overlap_an_argument_anywhere) {
    static double u[LONG + 2];
    for (int flips = 0; flips < 2; flips++) {
        ct_binding *b = bind_unary(function_of(1, flips ? reversed : doubled, NULL),
                                   doubles(u + 1, NULL, LONG), doubles(u, NULL, LONG), CT_NONE);
        for (int shift = 0; shift <= 2; shift++) {
            for (int i = 0; i < LONG; i++) u[1 + i] = i;
            expect_run(b, ct_binding_move(b, 1, u + shift, NULL));
            expect_run(b, ct_binding_call(b));
            for (int i = 0; i < LONG; i++)
                assert_true(u[shift + i] == (flips ? LONG - 1 - i : 2 * i));
        }
    }
}

static ct_value leapfrog(const ct_value *in, void *user) {
    (void)user;
    return ct_pair(ct_cumsum(in[1], 0, false, false), in[0]);
}

TEST(results_may_take_each_others_arguments) {
    double u[] = {1, 2, 3}, v[] = {10, 20, 30};
    ct_array both[] = {doubles(u, NULL, 3), doubles(v, NULL, 3)};
    ct_binding *b = ct_binding_new(function_of(2, leapfrog, NULL), both, 2, both, 2, NULL);
    expect_run(b, ct_binding_call(b));
    EXPECT_DOUBLES(u, 10, 30, 60);
    EXPECT_DOUBLES(v, 1, 2, 3);
}

TEST(results_may_be_interleaved_but_not_overlap) {
    double u[] = {1, 10, 2, 20, 3, 30}, v[3], w[3];
    ct_array fields[] = {{u, NULL, CT_F64, 1, {3}, {16}}, {u + 1, NULL, CT_F64, 1, {3}, {16}}};
    ct_function f = function_of(2, leapfrog, NULL);
    ct_binding *b = ct_binding_new(f, fields, 2, fields, 2, NULL);
    expect_run(b, ct_binding_call(b));
    EXPECT_DOUBLES(u, 10, 1, 30, 2, 60, 3);

    assert_null(ct_binding_new(
        f, fields, 2, (ct_array[]){doubles(u, NULL, 3), doubles(u + 2, NULL, 3)}, 2, NULL));
    expect_error(CT_ERROR_ARGUMENT, "binding_new: result 0 and result 1 overlap");
    b = ct_binding_new(f, fields, 2, (ct_array[]){doubles(v, NULL, 3), doubles(w, NULL, 3)}, 2,
                       NULL);
    expect_run(b, ct_binding_move(b, 2, w, NULL));
    expect_refusal(b, ct_binding_call(b), CT_ERROR_ARGUMENT, "result 0 and result 1 overlap");
    expect_run(b, ct_binding_move(b, 3, v, NULL));
    expect_run(b, ct_binding_call(b));
    EXPECT_DOUBLES(w, 1, 3, 6);
    EXPECT_DOUBLES(v, 10, 30, 60);
}

TEST(an_argument_may_be_windows_that_overlap) {
    double u[] = {1, 2, 3, 4}, y[6];
    ct_array windows = {u, NULL, CT_F64, 2, {3, 2}, {8, 8}};
    ct_binding *b = bind_unary(function_of(1, doubled, NULL), windows,
                               ct_row_major(y, CT_F64, CT_DIMS(3, 2)), CT_NONE);
    expect_run(b, ct_binding_call(b));
    EXPECT_DOUBLES(y, 2, 4, 4, 6, 6, 8);
}

TEST(an_empty_array_needs_no_address) {
    ct_array nothing = doubles(NULL, NULL, 0);
    ct_binding *b = bind_unary(function_of(1, reversed, NULL), nothing, nothing, CT_NONE);
    expect_run(b, ct_binding_call(b));
}

static void expect_bad(ct_array x, ct_array y, ct_status code, const char *part) {
    assert_null(bind_unary(function_of(1, doubled, NULL), x, y, CT_NONE));
    expect_error(code, part);
}

TEST(bad_arrays_are_named) {
    double u[8], v[8];
    ct_array good = doubles(u, NULL, 4);
    expect_bad(doubles(NULL, NULL, 4), good, CT_ERROR_ARGUMENT, "the data of argument 0 is NULL");
    expect_bad(good, doubles(v, NULL, 5), CT_ERROR_ARGUMENT, "is f64[4], but its array is f64[5]");
    expect_bad(good, doubles(v, NULL, -1), CT_ERROR_ARGUMENT, "binding_new: result 0");
    expect_bad((ct_array){u, NULL, .dtype = INT64_C(1) << 32 | CT_F64}, good, CT_ERROR_ARGUMENT,
               "binding_new: argument 0");
    expect_bad(ct_row_major(u, CT_F64, CT_DIMS(1, 1, 1, 1, 1, 1, 1, 1, 1)), good, CT_ERROR_LIMIT,
               "9 axes are too many");
    expect_bad((ct_array){u, NULL, CT_F64, 1, {4}, {INT64_MIN}}, good, CT_ERROR_LIMIT,
               "its strides reach past any memory");
    expect_bad(good, (ct_array){v, NULL, CT_F64, 1, {4}, {0}}, CT_ERROR_ARGUMENT, "it is written");
    expect_bad(good, (ct_array){v, NULL, CT_F64, 1, {4}, {1}}, CT_ERROR_ARGUMENT, "in bytes");
    expect_bad((ct_array){u, v, CT_F64, 1, {4}, {4}}, good, CT_ERROR_ARGUMENT,
               "its gradient is written");
    expect_bad((ct_array){u, v, CT_I64, 1, {4}, {8}}, good, CT_ERROR_ARGUMENT,
               "i64[4] cannot have a gradient");
    expect_bad(doubles(u, v, 4), good, CT_ERROR_ARGUMENT, "no result has a cotangent");

    ct_function f = function_of(1, doubled, NULL);
    assert_null(ct_binding_new(f, &good, 0, &good, 1, NULL));
    expect_error(CT_ERROR_ARGUMENT, "takes 1 arguments, but got arrays for 0");
    assert_null(ct_binding_new(f, &good, 1, NULL, 0, NULL));
    expect_error(CT_ERROR_ARGUMENT, "returns 1 tensors, but got arrays for 0");
    assert_null(ct_binding_new(f, NULL, 1, &good, 1, NULL));
    expect_error(CT_ERROR_ARGUMENT, "a list of arrays is NULL");

    ct_binding *b = bind_unary(f, good, good, CT_NONE);
    expect_refusal(b, ct_binding_move(b, 2, u, NULL), CT_ERROR_ARGUMENT, "no array 2 among 2");
    expect_refusal(b, ct_binding_move(b, 1, NULL, NULL), CT_ERROR_ARGUMENT, "result 0 is NULL");
    expect_refusal(b, ct_binding_move(b, 0, u, v), CT_ERROR_ARGUMENT, "bound without a gradient");
    expect_refusal(b, ct_binding_forward(b, 0), CT_ERROR_ARGUMENT, "no result was bound with a");
    expect_refusal(NULL, ct_binding_call(NULL), CT_ERROR_HANDLE, "there is no binding");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(any_layout_gives_what_plain_loops_do_and_leaves_the_gaps),
        CASE(the_inside_of_a_grid_is_updated_and_its_border_is_not),
        CASE(every_operator_works_on_the_hosts_memory),
        CASE(dense_arrays_in_any_order_are_not_copied),
        CASE(elementwise_work_on_a_column_major_array_is_one_kernel_in_place),
        CASE(recomputing_leaves_only_the_argument_in_a_record),
        CASE(a_result_may_overlap_an_argument_anywhere),
        CASE(results_may_take_each_others_arguments),
        CASE(results_may_be_interleaved_but_not_overlap),
        CASE(an_argument_may_be_windows_that_overlap),
        CASE(an_empty_array_needs_no_address),
        CASE(bad_arrays_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
