/* Each kind of save, over an earlier file. */
#include "faults/table.h"

/* Only its owner may read it, and that must last. */
static void write_earlier(const char *name) {
    write_text(name, "/* Exported by Cotan long ago. */");
    assert_int_equal(chmod(IN(name), 0600), 0);
}

static ct_value two_tensors(void) {
    ct_value tensors[] = {VECTOR(CT_F32, 1, 2, 3), VECTOR(CT_BF16, 4)};
    return ct_dict(cx, (const char *[]){"a", "b"}, tensors, 2);
}

static ct_value save_safetensors(ct_value tensors) {
    ct_save_safetensors(path, tensors, metadata_of("by", "me"));
    return CT_NONE;
}

static ct_value save_npz(ct_value tensors) {
    ct_save_npz(path, tensors);
    return CT_NONE;
}

static ct_value save_strategy(ct_value none) {
    ct_save_strategy(cx, path, "cotan-strategy 1\nmesh\nend\n");
    return none;
}

TEST(safetensors) {
    write_earlier("file");
    sweep_faults(folder, (scenario){save_safetensors, .prepare = two_tensors});
}

TEST(npz) {
    write_earlier("file");
    sweep_faults(folder, (scenario){save_npz, .prepare = two_tensors});
}

TEST(strategy) { sweep_faults(folder, (scenario){.act = save_strategy}); }

/* ---- Checkpoints ---- */

static ct_value new_model(void) { return table_and_bias(1); }

static ct_value save_checkpoint(ct_value model) {
    ct_save_checkpoint(path, model);
    return CT_NONE;
}

TEST(checkpoint) {
    write_earlier("file");
    sweep_faults(folder, (scenario){save_checkpoint, new_model, .variables = values_of_both});
}

static ct_value save_shards(ct_value model) {
    ct_save_shards(path, model, NULL);
    return CT_NONE;
}

static ct_value uncached_model(void) {
    return ct_pair(ct_variable_new("table", ct_full(cx, CT_F64, CT_DIMS(TABLE_ROWS, 2), 0)),
                   ct_variable_new("bias", VECTOR(CT_F64, 0, 0)));
}

static ct_value load_shards(void) {
    ct_value model = uncached_model();
    ct_load_shards(path, model, NULL, NULL);
    return ct_snapshot(model);
}

TEST(shards) {
    save_shards(uncached_model());
    sweep_faults(folder,
                 (scenario){save_shards, new_model, values_of_both, .read_back = load_shards});
}

/* ---- Several files at once ---- */

static ct_value changed_model(void) {
    ct_function model = ct_load_onnx(cx, path, NULL);
    ct_assign(weight_of(model, "w"), ct_full(cx, CT_F32, CT_DIMS(256), 7));
    return model;
}

static ct_value save_onnx(ct_value model) {
    ct_save_onnx(path, model);
    return CT_NONE;
}

TEST(onnx_with_external_data) {
    write_model_with_data();
    sweep_faults(folder, (scenario){save_onnx, changed_model, .variables = ct_snapshot});
}

static ct_value negate(const ct_value *x, void *user) {
    (void)user;
    return ct_neg(*x);
}

static ct_value exported(void) {
    return ct_export(function_of(1, negate, NULL), (ct_value[]){VECTOR(CT_F32, 1)}, 1, NULL);
}

static ct_value save_export(ct_value files) {
    ct_save_export(folder, files);
    return CT_NONE;
}

TEST(export) {
    write_earlier("main.c");
    write_earlier("model.h");
    sweep_faults(folder, (scenario){save_export, .prepare = exported});
}

/* Whatever keeps it from reading a source file, it must not replace that. */
TEST(an_export_never_replaces_the_users_own_source) {
    write_text("main.c", "int main(void) {}");
    ct_value files = exported();
    for (long n = 1, reached = true; reached; n++) {
        begin_fault(ONE_CALL, n);
        bool saved = ct_save_export(folder, files);
        reached = end_fault().call != NULL;
        assert_false(saved);
        expect_error(CT_ERROR_FILE, reached ? folder : "main.c: no export wrote it");
        assert_int_equal(count_files(folder, false), 1);
    }
}

/* ---- A cached table's own file ---- */

static ct_value bag_loss(const ct_value *args, void *user) {
    (void)user;
    return total(ct_square(ct_add(ct_lookup(ct_at(args[0], 0), args[1]), ct_at(args[0], 1))));
}

/* The pair of the model and its step, after which the cache holds changed rows. */
static ct_value stepped_model(void) {
    ct_value model = new_model();
    ct_function step =
        ct_trainer(ct_bind(function_of(2, bag_loss, NULL), &model, 1), ct_sgd(cx, NULL), NULL);
    ct_call1(step, VECTOR(CT_I64, 0, 3));
    return ct_pair(model, step);
}

static ct_value take_step(ct_value both) { return ct_call1(ct_at(both, 1), VECTOR(CT_I64, 2, 5)); }

static ct_value values_of_stepped(ct_value both) { return values_of_both(ct_at(both, 0)); }

TEST(a_step_that_moves_rows) {
    sweep_faults(folder, (scenario){take_step, stepped_model, .variables = values_of_stepped});
}

static ct_value cache_again(ct_value model) {
    cache_in_file(ct_at(model, 0), CACHE_ROWS + 1);
    return CT_NONE;
}

TEST(a_table_that_moves_to_another_cache) {
    sweep_faults(folder, (scenario){cache_again, new_model, .variables = values_of_both});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FILES_CASE(safetensors),
        FILES_CASE(npz),
        FILES_CASE(strategy),
        FILES_CASE(checkpoint),
        FILES_CASE(shards),
        FILES_CASE(onnx_with_external_data),
        FILES_CASE(export),
        FILES_CASE(an_export_never_replaces_the_users_own_source),
        FILES_CASE(a_step_that_moves_rows),
        FILES_CASE(a_table_that_moves_to_another_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
