/* Compiled programs on disk. A file holds its compiler and its source too, so a clash of names or a
 * damaged file is only a miss. docs/gpu.md gives the format. */
#include "backends/gpu/gpu.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { VERSION = 1, LARGEST_BINARY = 1 << 30, UNUSED_DAYS = 30 };

static const char prefix[] = "kernels-";

typedef struct header {
    char magic[8];
    uint64_t version, compiler_bytes, source_bytes, binary_bytes, binary_hash;
} header;

typedef struct path {
    char text[PATH_MAX];
} path;

static bool join_path(path *out, const char *folder, const char *name) {
    return folder && *folder &&
           (size_t)snprintf(out->text, sizeof out->text, "%s%s", folder, name) < sizeof out->text;
}

/* An empty $COTAN_CACHE turns the cache off. */
static bool find_folder(path *out) {
    const char *own = getenv("COTAN_CACHE");
    if (own) return join_path(out, own, "/");
    return join_path(out, getenv("XDG_CACHE_HOME"), "/cotan/") ||
           join_path(out, getenv("HOME"), "/.cache/cotan/");
}

bool has_disk_cache(void) { return find_folder(&(path){{0}}); }

static bool find_file(path *out, const char *compiler, const char *source) {
    char name[sizeof prefix + 16];
    uint64_t hash = hash_bytes(hash_bytes(0, compiler, strlen(compiler)), source, strlen(source));
    snprintf(name, sizeof name, "%s%016" PRIx64, prefix, hash);
    path folder;
    return find_folder(&folder) && join_path(out, folder.text, name);
}

static header header_for(const char *compiler, const char *source, byte_string binary) {
    return (header){"COTANGPU",     VERSION,     strlen(compiler),
                    strlen(source), binary.size, hash_bytes(0, binary.data, binary.size)};
}

/* ---- Reading ---- */

static bool goes_on_with(FILE *file, const char *expected) {
    for (; *expected; expected++)
        if (getc(file) != (unsigned char)*expected) return false;
    return true;
}

static byte_string read_binary(FILE *file, const char *compiler, const char *source) {
    header found;
    if (fread(&found, sizeof found, 1, file) != 1 || !found.binary_bytes ||
        found.binary_bytes > LARGEST_BINARY || !goes_on_with(file, compiler) ||
        !goes_on_with(file, source))
        return (byte_string){0};
    byte_string binary = {malloc(found.binary_bytes), found.binary_bytes};
    if (binary.data && fread(binary.data, binary.size, 1, file) == 1) {
        header wanted = header_for(compiler, source, binary);
        if (memcmp(&found, &wanted, sizeof found) == 0) return binary;
    }
    free(binary.data);
    return (byte_string){0};
}

/* The binary is code that will run, so it must be this user's. Its time tells when it was used. */
byte_string cached_binary(const char *compiler, const char *source) {
    path file_path;
    int descriptor = find_file(&file_path, compiler, source)
                         ? open(file_path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                         : -1;
    if (descriptor < 0) return (byte_string){0};
    struct stat status;
    bool is_own =
        fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid();
    FILE *file = is_own ? fdopen(descriptor, "rb") : NULL;
    if (!file) {
        close(descriptor);
        return (byte_string){0};
    }
    byte_string binary = read_binary(file, compiler, source);
    if (binary.data) futimens(descriptor, NULL);
    fclose(file);
    return binary;
}

/* ---- Writing ---- */

static void make_folders(path folder) {
    for (char *slash = folder.text; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(folder.text, 0700);
    }
}

static void remove_unused(const path *folder) {
    DIR *listing = opendir(folder->text);
    if (!listing) return;
    time_t oldest = time(NULL) - (time_t)UNUSED_DAYS * 24 * 3600;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const char *name = entry->d_name;
        struct stat status;
        if (strncmp(name, prefix, strlen(prefix)) == 0 &&
            strspn(name + strlen(prefix), "0123456789abcdef") == 16 &&
            fstatat(dirfd(listing), name, &status, 0) == 0 && status.st_mtime < oldest)
            unlinkat(dirfd(listing), name, 0);
    }
    closedir(listing);
}

static bool write_string(FILE *file, const char *string) {
    return fwrite(string, 1, strlen(string), file) == strlen(string);
}

static bool write_and_close(int descriptor, const char *compiler, const char *source,
                            byte_string binary) {
    FILE *file = fdopen(descriptor, "wb");
    if (!file) {
        close(descriptor);
        return false;
    }
    header h = header_for(compiler, source, binary);
    bool written = fwrite(&h, sizeof h, 1, file) == 1 && write_string(file, compiler) &&
                   write_string(file, source) && fwrite(binary.data, binary.size, 1, file) == 1;
    return fclose(file) == 0 && written;
}

void keep_binary(const char *compiler, const char *source, byte_string binary, bool prunes) {
    path folder, file, temporary;
    if (!find_folder(&folder) || !find_file(&file, compiler, source) ||
        !join_path(&temporary, file.text, ".XXXXXX"))
        return;
    make_folders(folder);
    if (prunes) remove_unused(&folder);
    int descriptor = mkstemp(temporary.text);
    if (descriptor >= 0 && (!write_and_close(descriptor, compiler, source, binary) ||
                            rename(temporary.text, file.text) != 0))
        unlink(temporary.text);
}
