/* NVRTC, as the host's C++ compiler. A misaligned access in a kernel traps. */
#include "inside.h"

#include <nvrtc.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

struct _nvrtcProgram {
    char *source;
    kernel_image *image;
};

static const int architectures[] = {75, 80, 86, 89, 90};
static const char failure_log[] = "the stand-in's log";

nvrtcResult nvrtcVersion(int *major, int *minor) {
    *major = 13;
    *minor = 999; /* So that no cache on disk takes its binaries for real ones. */
    return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result) {
    return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR unknown";
}

nvrtcResult nvrtcGetNumSupportedArchs(int *numArchs) {
    *numArchs = sizeof architectures / sizeof *architectures;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int *supportedArchs) {
    memcpy(supportedArchs, architectures, sizeof architectures);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *prog, const char *src, const char *name,
                               int numHeaders, const char *const *headers,
                               const char *const *includeNames) {
    (void)name, (void)headers, (void)includeNames;
    REQUIRE(!numHeaders && !strstr(src, "#include"));
    *prog = new_handle(sizeof **prog);
    (*prog)->source = strdup(src);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *prog) {
    free((*prog)->source);
    free((*prog)->image);
    return drop_handle(*prog);
}

/* Each kernel gets an entry, which is how the driver learns of its parameters. */
static void write_source(const char *path, const char *source) {
    static const char mark[] = "\nKERNEL ";
    FILE *file = fopen(path, "w");
    REQUIRE(file);
    fputs(source, file);
    for (const char *name = source; (name = strstr(name, mark));) {
        name += strlen(mark);
        int length = (int)strcspn(name, "(");
        fprintf(file, "kernel_entry %.*s_entry = entry_of(%.*s);\n", length, name, length, name);
    }
    fclose(file);
}

static bool run_compiler(char *from, char *to) {
    /* clang-format off */
    char *words[] = {HOST_COMPILER, "-std=c++17", "-O0", "-w", "-shared", "-fPIC", "-nodefaultlibs",
        "-fno-exceptions", "-fno-strict-aliasing", "-ffp-contract=off", "-fsanitize=alignment",
        "-fsanitize-undefined-trap-on-error", "-include", SHIM_FILE, from, "-o", to, "-lm", "-lc",
        NULL};
    /* clang-format on */
    pid_t child;
    int status;
    return !posix_spawn(&child, words[0], NULL, NULL, words, environ) &&
           waitpid(child, &status, 0) == child && !status;
}

static kernel_image *read_image(const char *path) {
    FILE *file = fopen(path, "rb");
    REQUIRE(file && !fseek(file, 0, SEEK_END));
    size_t bytes = (size_t)ftell(file);
    kernel_image *made = malloc(sizeof *made + bytes);
    REQUIRE(made && !fseek(file, 0, SEEK_SET));
    *made = (kernel_image){IMAGE_MAGIC, .bytes = bytes};
    REQUIRE(fread(made->library, 1, bytes, file) == bytes);
    fclose(file);
    return made;
}

static void take_options(kernel_image *made, int count, const char *const *options) {
    static const char target[] = "--gpu-architecture=";
    bool contracts = true, is_known = false;
    for (int i = 0; i < count; i++) {
        contracts &= strcmp(options[i], "--fmad=false") != 0;
        if (strncmp(options[i], target, strlen(target)) != 0) continue;
        made->is_ptx = strstr(options[i], "=compute_");
        made->sm = (int)strtol(strchr(options[i], '_') + 1, NULL, 10);
    }
    for (size_t i = 0; i < sizeof architectures / sizeof *architectures; i++)
        is_known |= architectures[i] == made->sm;
    REQUIRE(is_known && !contracts);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char *const *options) {
    MAY_FAIL();
    char folder[] = "/tmp/cotan-stand-in-XXXXXX", from[64], to[64];
    REQUIRE(mkdtemp(folder));
    snprintf(from, sizeof from, "%s/kernels.cpp", folder);
    snprintf(to, sizeof to, "%s/kernels.so", folder);
    write_source(from, prog->source);
    if (run_compiler(from, to)) prog->image = read_image(to);
    if (prog->image) take_options(prog->image, numOptions, options);
    remove(from);
    remove(to);
    rmdir(folder);
    return prog->image ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t *logSizeRet) {
    *logSizeRet = prog->image ? 1 : sizeof failure_log;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char *log) {
    snprintf(log, sizeof failure_log, "%s", prog->image ? "" : failure_log);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram prog, size_t *ptxSizeRet) {
    *ptxSizeRet = sizeof(kernel_image) + prog->image->bytes;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTX(nvrtcProgram prog, char *ptx) {
    memcpy(ptx, prog->image, sizeof(kernel_image) + prog->image->bytes);
    ((kernel_image *)ptx)->is_ptx = true;
    return NVRTC_SUCCESS;
}

/* A virtual architecture gives none. */
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t *cubinSizeRet) {
    *cubinSizeRet = prog->image->is_ptx ? 0 : sizeof(kernel_image) + prog->image->bytes;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char *cubin) {
    REQUIRE(!prog->image->is_ptx);
    memcpy(cubin, prog->image, sizeof(kernel_image) + prog->image->bytes);
    return NVRTC_SUCCESS;
}
