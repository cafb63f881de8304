#include "faults/sweep.h"

#include "base/table.h"
#include "faults/files.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct {
    const char *name;
    long stride; /* In a slow scenario. */
} kinds[FAULT_KINDS] = {
    [NO_FAULT] = {"no fault", 1},
    [CONTEXT_MEMORY] = {"the context's memory", 401},
    [LIBRARY_MEMORY] = {"a library's memory", 29},
    [ONE_CALL] = {"one call", 1},
    [ALL_LATER_CALLS] = {"all later calls", 11},
    [DEATH] = {"death", 5},
    [SMALL_TRANSFERS] = {"small transfers", 1},
};

/* The first three are hashes. */
typedef struct state {
    uint64_t result, variables, read_back;
    files files;
} state;

typedef struct sweep {
    const char *folder;
    scenario scenario;
    ct_context *usual; /* The test's own. */
    state before, after;

    /* The present try. */
    fault_kind kind;
    long n;
    fault fault;
    counter memory;
    ct_value prepared;
    long descriptors, mappings;
} sweep;

static void check(const sweep *s, bool holds, const char *complaint, const char *detail) {
    if (holds) return;
    cx = s->usual;
    fail_test("%s, at %ld, in %s: %s %s", kinds[s->kind].name, s->n,
              s->fault.call ? s->fault.call : "nothing", complaint, detail);
}

/* ---- Looking ---- */

static uint64_t hash_of(uint64_t hash, ct_value x) {
    if (!x.context) return hash;
    if (ct_kind_of(x) != CT_KIND_TENSOR) {
        for (size_t i = 0; i < ct_length(x); i++) {
            const char *key = ct_kind_of(x) == CT_KIND_DICT ? ct_dict_key(x, i) : "";
            hash = hash_of(hash_bytes(hash, key, strlen(key) + 1), ct_at(x, i));
        }
        return hash;
    }
    char type[200];
    ct_type_text(x, type, sizeof type);
    double *elements = elements_of(x);
    hash = hash_bytes(hash, type, strlen(type));
    hash = hash_bytes(hash, elements, (size_t)ct_count(x) * sizeof *elements);
    free(elements);
    return hash;
}

static state look(const sweep *s, ct_value result) {
    const scenario *how = &s->scenario;
    ct_scope scope = ct_scope_open(cx);
    state now = {hash_of(0, result), how->variables ? hash_of(0, how->variables(s->prepared)) : 0,
                 how->read_back ? hash_of(0, how->read_back()) : 0, copy_files(s->folder)};
    ct_scope_close(scope);
    check(s, !ct_failed(cx), "it left an error:", ct_error_message(cx));
    return now;
}

static long open_descriptors(void) {
    DIR *listing = opendir("/proc/self/fd");
    if (!listing) fail_test("cannot list the open files");
    long count = 0;
    while (readdir(listing)) count++;
    closedir(listing);
    return count;
}

/* ---- Judging ---- */

static bool is_compared(const sweep *s, const file_copy *f) {
    bool may_litter = s->kind == DEATH || s->kind == ALL_LATER_CALLS;
    if (strstr(f->path, "/.cotan-")) return !may_litter;
    return !s->scenario.read_back && !strstr(f->path, WORKING_FILE);
}

/* Each file must be as in one of the two states. */
static void check_files(const sweep *s, const state *now, const state *a, const state *b) {
    check(s, now->read_back == a->read_back || now->read_back == b->read_back,
          "the files hold something else", "");
    for (const file_copy *f = now->files.items; f < now->files.items + now->files.count; f++)
        check(s, !is_compared(s, f) || is_among(f, &a->files) || is_among(f, &b->files),
              "this file is not as it should be:", f->path);
    for (const file_copy *f = a->files.items; f < a->files.items + a->files.count; f++)
        check(s,
              !is_compared(s, f) || file_at(&now->files, f->path) || !file_at(&b->files, f->path),
              "this file is missing:", f->path);
}

static void check_success(const sweep *s, ct_value result) {
    check(s, !ct_failed(cx), "it failed:", ct_error_message(cx));
    state now = look(s, result);
    check(s, now.result == s->after.result, "it gave another result", "");
    check(s, now.variables == s->after.variables, "it gave the variables other values", "");
    check_files(s, &now, &s->after, &s->after);
    free_files(&now.files);
}

static void check_nothing_lost(const sweep *s) {
    state now = look(s, CT_NONE);
    check(s, now.variables == s->before.variables, "it changed the variables", "");
    bool changes_none = s->fault.cause == ENOSPC && !s->scenario.saves_in_stages;
    check_files(s, &now, &s->before, changes_none ? &s->before : &s->after);
    free_files(&now.files);
}

/* With a path, unless it is a lack of memory. */
static bool names_cause(int cause) {
    const char *message = ct_error_message(cx);
    if (cause == ENOMEM && ct_error_code(cx) == CT_ERROR_MEMORY) return strstr(message, "memory");
    return ct_error_code(cx) == CT_ERROR_FILE && strchr(message, '/') &&
           strstr(message, strerror(cause));
}

/* An action may do without the first call that fails, and then name the cause of a later one. */
static void check_error(const sweep *s) {
    bool is_clear = names_cause(s->fault.cause);
    if (s->kind == ALL_LATER_CALLS)
        is_clear |= names_cause(EIO) || names_cause(ENOSPC) || names_cause(EMFILE);
    check(s, is_clear && s->kind != SMALL_TRANSFERS, "the error is", ct_error_message(cx));
    ct_clear_error(cx);
}

/* ---- Trying ---- */

static void begin_try(sweep *s) {
    s->descriptors = open_descriptors(), s->mappings = open_mappings();
    s->memory = (counter){0};
    cx = counted_context(&s->memory, NULL, 1);
    s->prepared = s->scenario.prepare ? s->scenario.prepare() : CT_NONE;
    check(s, !ct_failed(cx), "it could not start:", ct_error_message(cx));
}

/* LeakSanitizer finds the blocks that are not the context's. */
static void end_try(const sweep *s) {
    ct_context_free(cx);
    check(s, !s->memory.live, "it leaked memory", "");
    check(s, open_descriptors() == s->descriptors, "it left a file open", "");
    check(s, open_mappings() == s->mappings, "it left a file mapped", "");
    restore_files(s->folder, &s->before.files);
}

static ct_value act_with_fault(sweep *s) {
    begin_fault(s->kind, s->n);
    ct_value result = s->scenario.act(s->prepared);
    s->fault = end_fault();
    return result;
}

/* These two return whether the action got as far as the fault. */

static bool try_failing(sweep *s) {
    begin_try(s);
    ct_value result = act_with_fault(s);
    if (ct_failed(cx)) {
        check_error(s);
        check_nothing_lost(s);
        result = s->scenario.act(s->prepared);
    } else if (s->fault.call) {
        check(s, strcmp(s->fault.call, "fsync") != 0, "it went unreported", "");
    }
    check_success(s, result);
    end_try(s);
    return s->fault.call;
}

static bool try_dying(sweep *s) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        begin_try(s);
        act_with_fault(s);
        _exit(ct_failed(cx));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    bool was_killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    s->fault = (fault){"a child", 0};
    check(s, was_killed || status == 0, "it failed", "");
    begin_try(s);
    if (was_killed) {
        check_nothing_lost(s);
        check_success(s, s->scenario.act(s->prepared));
    }
    end_try(s);
    return was_killed;
}

static void run_undisturbed(sweep *s) {
    files start = copy_files(s->folder);
    begin_try(s);
    s->before = look(s, CT_NONE);
    free_files(&s->before.files);
    s->before.files = start;
    s->after = look(s, s->scenario.act(s->prepared));
    end_try(s);
}

static long stride_of(const sweep *s) {
    if (getenv("COTAN_EVERY_CASE")) return 1;
    long stride = s->scenario.is_slow ? kinds[s->kind].stride : 1;
#ifdef __SANITIZE_ADDRESS__
    stride *= 5;
#endif
    return stride;
}

static void try_each_point(sweep *s) {
    long stride = stride_of(s), points = 0;
    for (s->n = 1; s->kind == DEATH ? try_dying(s) : try_failing(s); s->n += stride) {
        points++;
        if (s->kind == SMALL_TRANSFERS) return; /* Those last throughout. */
    }
    /* Every action looks at a file, so this shows that the stand-ins are in place. */
    check(s, points || s->kind != ONE_CALL, "no call was made", "");
    print_message("%s: %ld points\n", kinds[s->kind].name, points);
}

void sweep_faults(const char *folder, scenario how) {
    sweep s = {folder, how, .usual = cx};
    run_undisturbed(&s);
    for (s.kind = NO_FAULT + 1; s.kind < FAULT_KINDS; s.kind++) try_each_point(&s);
    free_files(&s.before.files);
    free_files(&s.after.files);
    cx = s.usual;
}
