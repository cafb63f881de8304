/* Running part of a test in a child process that has only so much memory and CPU time. */
#ifndef COTAN_TESTS_IO_CAPPED_H
#define COTAN_TESTS_IO_CAPPED_H

#include "io/folder.h"

#include <malloc.h>
#include <sys/wait.h>

/* The slowest case takes a few seconds under the sanitizers. */
enum { CAPPED_SECONDS = 30, LITTLE_MEMORY = 32 };

static inline void *capped_allocate(void *user, size_t size, size_t alignment) {
    int64_t *room = user;
    void *block = (int64_t)size <= *room ? aligned_alloc(alignment, size) : NULL;
    *room -= (int64_t)malloc_usable_size(block);
    return block;
}

static inline void capped_release(void *room, void *block) {
    *(int64_t *)room += (int64_t)malloc_usable_size(block);
    free(block);
}

/* This also caps what other libraries take. AddressSanitizer needs the address space for itself. */
static inline void cap_address_space(int64_t more) {
#ifndef __SANITIZE_ADDRESS__
    char pages[32] = "";
    FILE *sizes = fopen("/proc/self/statm", "r");
    if (!sizes || !fgets(pages, sizeof pages, sizes)) _exit(EXIT_FAILURE);
    fclose(sizes);
    rlim_t limit = (rlim_t)(strtol(pages, NULL, 10) * sysconf(_SC_PAGESIZE) + more);
    setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit});
#endif
    (void)more;
}

static inline bool ends_as(void (*run)(void), int64_t room, ct_status code, const char *cause) {
    cap_address_space(room);
    setrlimit(RLIMIT_CPU, &(struct rlimit){CAPPED_SECONDS, CAPPED_SECONDS});
    ct_context_options options = CT_CONTEXT_DEFAULTS;
    options.allocator = &(ct_allocator){capped_allocate, capped_release, &room};
    options.threads = 1;
    cx = ct_context_new(&options);
    run();
    if (ct_error_code(cx) == code && strstr(ct_error_message(cx), cause)) return true;
    fprintf(stderr, "the child ended with error %d: %s\n", ct_error_code(cx), ct_error_message(cx));
    return false;
}

/* `run` may use `cx` and `path`. It must end with this code, and a message that holds `cause`. */
static inline void expect_capped(void (*run)(void), int64_t mebibytes, ct_status code,
                                 const char *cause) {
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) _exit(!ends_as(run, mebibytes << 20, code, cause));
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (status) fail_test("expected \"%s\", but the child's status is %#x", cause, status);
}

#endif
