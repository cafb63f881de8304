#include "export/built.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

enum { MOST_TENSORS = 1024, GUARD_BYTES = 64, JUNK = 0xff };

static char folder[64];

int enter_folder(void **state) {
    snprintf(folder, sizeof folder, "/tmp/cotan-export-XXXXXX");
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    return open_context(state);
}

static bool succeeds(const char *command) {
    pid_t child;
    int status;
    char *const words[] = {"sh", "-c", (char *)command, NULL};
    return !posix_spawnp(&child, "sh", NULL, NULL, words, environ) &&
           waitpid(child, &status, 0) == child && !status;
}

int leave_folder(void **state) {
    char command[128];
    snprintf(command, sizeof command, "rm -r %s", folder);
    assert_int_equal(chdir("/"), 0);
    if (getenv("COTAN_KEEP"))
        print_message("kept %s\n", folder);
    else
        assert_true(succeeds(command));
    return close_context(state);
}

static void write_file(const char *name, const void *bytes, size_t size) {
    FILE *file = fopen(name, "wb");
    if (!file) fail_test("cannot write %s", name);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

void write_text_file(const char *name, const char *text) { write_file(name, text, strlen(text)); }

static size_t bytes_of(ct_tensor x) { return (size_t)ct_count(x) * ct_dtype_size(ct_dtype_of(x)); }

/* Of the exact size, so that AddressSanitizer guards it. */
static void *copy_of(ct_tensor x) {
    void *bytes = malloc(bytes_of(x) + !bytes_of(x));
    assert_true(ct_copy_to(x, bytes, bytes_of(x)));
    return bytes;
}

void write_files(ct_value files) {
    expect_ok(files.context);
    for (size_t i = 0; i < ct_length(files); i++) {
        void *bytes = copy_of(ct_at(files, i));
        write_file(ct_dict_key(files, i), bytes, bytes_of(ct_at(files, i)));
        free(bytes);
    }
}

const char *text_of_file(const char *name) {
    static char text[1 << 18];
    FILE *file = fopen(name, "rb");
    if (!file) fail_test("%s is missing", name);
    text[fread(text, 1, sizeof text - 1, file)] = 0;
    fclose(file);
    return text;
}

const char *shell(const char *format, ...) {
    char command[1024], redirected[1100];
    va_list args;
    va_start(args, format);
    vsnprintf(command, sizeof command, format, args);
    va_end(args);
    snprintf(redirected, sizeof redirected, "(%s) >printed 2>&1", command);
    if (!succeeds(redirected)) fail_test("%s:\n%.900s", command, text_of_file("printed"));
    return text_of_file("printed");
}

const char *strict_compiler(void) {
    return COTAN_COMPILER " -std=c99 -Wall -Wextra -pedantic -Werror";
}

typedef struct entry_points {
    size_t state_bytes, workspace_bytes;
    void (*init)(void *state);
    int (*run)(void *state, void *workspace, void **tensors);
} entry_points;

static void write_entry_points(size_t tensors) {
    FILE *file = fopen("entry.c", "w");
    if (!file) fail_test("cannot write entry.c");
    fputs("#include \"model.h\"\n"
          "static void init(void *state) { model_init(state); }\n"
          "static int run(void *state, void *workspace, void **p) {\n"
          "    return (void)p, model_run(state, workspace",
          file);
    for (size_t i = 0; i < tensors; i++) fprintf(file, ", p[%zu]", i);
    fputs(");\n}\n"
          "const struct { size_t a, b; void (*c)(void *); int (*d)(void *, void *, void **); }\n"
          "entry = {sizeof(model_state), MODEL_WORKSPACE_BYTES, init, run};\n",
          file);
    assert_int_equal(fclose(file), 0);
}

built build_function(ct_function f, const ct_value *args, size_t count, size_t results,
                     int64_t max_iterations) {
    static int serial;
    ct_export_options options = CT_EXPORT_DEFAULTS;
    options.max_iterations = max_iterations;
    write_files(ct_export(f, args, count, &options));
    write_entry_points(ct_length(tensors_in(ct_tuple(f.context, args, count))) + results);

    char library[32];
    const char *flags = getenv("COTAN_EXPORT_FLAGS");
    snprintf(library, sizeof library, "./model%d.so", serial++);
    shell("cat model.c model_weights.c entry.c >all.c && %s %s -shared -fPIC all.c -lm -o %s",
          strict_compiler(), flags ? flags : "-O1", library);
    built b = {.library = dlopen(library, RTLD_NOW)};
    b.entry = b.library ? dlsym(b.library, "entry") : NULL;
    if (!b.entry) fail_test("%s", dlerror());
    b.state = malloc(b.entry->state_bytes);
    b.entry->init(b.state);
    return b;
}

/* The workspace starts at the worst alignment, full of NaNs. */
static int run_guarded(const built *b, void **tensors) {
    size_t size = 1 + b->entry->workspace_bytes + GUARD_BYTES;
    unsigned char *room = aligned_alloc(64, size / 64 * 64 + 64);
    memset(room, JUNK, size);
    int status = b->entry->run(b->state, room + 1, tensors);
    for (size_t i = size - GUARD_BYTES; i < size; i++) assert_int_equal(room[i], JUNK);
    free(room);
    return status;
}

int run_built(const built *b, const ct_value *args, size_t count, ct_value like,
              ct_value *results) {
    ct_value given = tensors_in(ct_tuple(cx, args, count)), wanted = tensors_in(like),
             all[MOST_TENSORS];
    void *tensors[MOST_TENSORS];
    size_t first_result = ct_length(given), total = first_result + ct_length(wanted);
    assert_true(total <= MOST_TENSORS);
    for (size_t i = 0; i < total; i++) {
        all[i] = i < first_result ? ct_at(given, i) : ct_at(wanted, i - first_result);
        tensors[i] = copy_of(all[i]);
        if (i >= first_result) memset(tensors[i], JUNK, bytes_of(all[i]));
    }
    int status = run_guarded(b, tensors);
    for (size_t i = 0; i < total; i++) {
        if (i >= first_result && !status)
            all[i] = ct_tensor_new(cx, ct_dtype_of(all[i]), ct_shape(all[i]), tensors[i]);
        free(tensors[i]);
    }
    *results = status ? CT_NONE : ct_tuple(cx, all + first_result, total - first_result);
    return status;
}

void close_built(built *b) {
    free(b->state);
    dlclose(b->library);
}

ct_value run_exported(ct_function f, const ct_value *args, size_t count, ct_value like,
                      int64_t max_iterations) {
    built b = build_function(f, args, count, ct_length(tensors_in(like)), max_iterations);
    ct_value results;
    int status = run_built(&b, args, count, like, &results);
    close_built(&b);
    assert_int_equal(status, 0);
    return results;
}
