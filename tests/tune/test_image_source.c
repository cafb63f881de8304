/* What the command cannot show of a source of images: its random choices, and late faults. */
#include "onnx/messages.h"
#include "tune/source.h"

#include <png.h>

enum { WIDTH = 200, HEIGHT = 100, SIDE = 10, IMAGES = 4, DRAWS = 100 };

typedef uint8_t crop[SIDE][SIDE][3];

/* The input is u8[?,10,10,3]. */
static const char model_text[] = MODEL(
    NODE("Identity", "1'x'", "y", "") "11{1'x' 2{1{1:2 2{1{} 1{1:10} 1{1:10} 1{1:3}}}}} 12{1'y'}");

/* A pixel's red is its column and its green its row, so a crop shows where it came from. */
static ct_function write_files(void) {
    static uint8_t pixels[HEIGHT][WIDTH][3];
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) pixels[y][x][0] = (uint8_t)x, pixels[y][x][1] = (uint8_t)y;
    mkdir(in_folder("a").path, 0700);
    mkdir(in_folder("b").path, 0700);
    const char *const names[IMAGES] = {"a/1.png", "a/2.png", "b/1.png", "b/2.png"};
    for (int i = 0; i < IMAGES; i++) {
        png_image png = {.version = PNG_IMAGE_VERSION, WIDTH, HEIGHT, PNG_FORMAT_RGB};
        assert_true(png_image_write_to_file(&png, in_folder(names[i]).path, 0, pixels, 0, NULL));
    }
    return load_fields(model_text);
}

static source *open_source(task *t, ct_function model) {
    ct_task_options options = CT_TASK_DEFAULTS;
    options.data = folder, options.loss = CT_LOSS_CROSS_ENTROPY;
    return task_open(t, model, &options, TO_TRAIN) ? open_images(t, folder, true) : NULL;
}

static void close_source(source *s, task *t) {
    if (s) s->kind->close(s);
    task_close(t);
}

static bool fetch(const source *s, batch b, crop *out, char *fault) {
    int64_t labels[IMAGES];
    s->kind->describe(s, &b);
    b.fields[0].data = out, b.fields[1].data = labels;
    return s->kind->fill(s, &b, fault) == CT_OK;
}

TEST(random_choices_depend_on_the_seed_and_the_row_alone) {
    task t;
    source *s = open_source(&t, write_files());
    crop all[IMAGES], one;
    char fault[FAULT_SIZE];
    batch b = {(int64_t[]){0, 1, 2, 3}, IMAGES, 5, true, .random_flips = true};
    assert_true(fetch(s, b, all, fault));
    assert_memory_not_equal(all[1], all[2], sizeof one);
    b.rows += 2, b.count = 1;
    assert_true(fetch(s, b, &one, fault));
    assert_memory_equal(one, all[2], sizeof one);
    b.seed++;
    assert_true(fetch(s, b, &one, fault));
    assert_memory_not_equal(one, all[2], sizeof one);
    close_source(s, &t);
}

TEST(random_crops_are_square_and_lie_anywhere) {
    task t;
    source *s = open_source(&t, write_files());
    int flipped = 0, left = 0;
    for (uint64_t seed = 0; seed < DRAWS; seed++) {
        crop c;
        char fault[FAULT_SIZE];
        assert_true(
            fetch(s, (batch){&(int64_t){0}, 1, seed, true, .random_flips = true}, &c, fault));
        /* These two pixels are 7/10 of the crop apart, and the crop is 70 to 100 high. */
        int across = c[8][8][0] - c[1][1][0], down = c[8][8][1] - c[1][1][1];
        assert_in_range(down, 48, 71);
        assert_in_range(abs(across), down - 1, down + 1);
        flipped += across < 0;
        left += c[5][5][0] < 80;
    }
    assert_in_range(flipped, 35, 65);
    assert_in_range(left, 20, 50);
    close_source(s, &t);
}

TEST(a_file_that_goes_missing_is_named_and_changes_the_fingerprint) {
    task t, later;
    ct_function model = write_files();
    source *s = open_source(&t, model);
    remove(in_folder("b/1.png").path);
    crop c;
    char fault[FAULT_SIZE];
    assert_false(fetch(s, (batch){&(int64_t){2}, .count = 1}, &c, fault));
    assert_non_null(strstr(fault, "/b/1.png: cannot open"));
    source *fewer = open_source(&later, model);
    assert_int_not_equal(fewer->fingerprint, s->fingerprint);
    close_source(s, &t);
    close_source(fewer, &later);
}

TEST(opening_survives_each_failed_allocation) {
    ct_function model = write_files();
    for (long n = 1;; n++) {
        task t;
        memory.fail_at = memory.calls + n;
        close_source(open_source(&t, model), &t);
        if (memory.calls < memory.fail_at) break;
        expect_error(CT_ERROR_MEMORY, "memory");
    }
    memory.fail_at = 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FILES_CASE(random_choices_depend_on_the_seed_and_the_row_alone),
        FILES_CASE(random_crops_are_square_and_lie_anywhere),
        FILES_CASE(a_file_that_goes_missing_is_named_and_changes_the_fingerprint),
        FILES_CASE(opening_survives_each_failed_allocation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
