#include "faults/files.h"

#include "support/support.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void add_folder(files *all, const char *folder);

static void add_file(files *all, const char *folder, const char *name) {
    assert_true(all->count < MOST_FILES);
    file_copy *f = &all->items[all->count++];
    assert_true(snprintf(f->path, sizeof f->path, "%s/%s", folder, name) < (int)sizeof f->path);
    struct stat status;
    int file = open(f->path, O_RDONLY | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) != 0) fail_test("cannot open %s", f->path);
    f->mode = status.st_mode;
    f->size = S_ISDIR(f->mode) ? 0 : (size_t)status.st_size;
    f->bytes = malloc(f->size + 1);
    if (f->size) assert_int_equal(read(file, f->bytes, f->size), f->size);
    close(file);
    if (S_ISDIR(f->mode)) add_folder(all, f->path);
}

static void add_folder(files *all, const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing) fail_test("cannot list %s", folder);
    for (const struct dirent *e; (e = readdir(listing));)
        if (e->d_name[strspn(e->d_name, ".")]) add_file(all, folder, e->d_name);
    closedir(listing);
}

files copy_files(const char *folder) {
    files all = {0};
    add_folder(&all, folder);
    return all;
}

void free_files(const files *all) {
    for (int i = 0; i < MOST_FILES; i++) free(all->items[i].bytes);
}

const file_copy *file_at(const files *all, const char *path) {
    for (int i = 0; i < all->count; i++)
        if (!strcmp(all->items[i].path, path)) return &all->items[i];
    return NULL;
}

bool is_among(const file_copy *f, const files *all) {
    const file_copy *other = file_at(all, f->path);
    return other && other->mode == f->mode && other->size == f->size &&
           !memcmp(other->bytes, f->bytes, f->size);
}

static void create(const file_copy *f) {
    if (S_ISDIR(f->mode)) {
        assert_int_equal(mkdir(f->path, f->mode & 0777), 0);
        return;
    }
    int file = open(f->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, f->mode & 0777);
    assert_int_equal(write(file, f->bytes, f->size), f->size);
    close(file);
}

void restore_files(const char *folder, const files *earlier) {
    files now = copy_files(folder);
    for (int i = now.count; i--;)
        if (!is_among(&now.items[i], earlier)) assert_int_equal(remove(now.items[i].path), 0);
    for (int i = 0; i < earlier->count; i++)
        if (!is_among(&earlier->items[i], &now)) create(&earlier->items[i]);
    free_files(&now);
}
