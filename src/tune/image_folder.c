/* The walk goes level by level, and enters each folder once, and none that holds the root. So it
 * ends whatever the links are, and a link inside one class cannot claim another's folder. */
#include "tune/image_folder.h"

#include "data/folder.h"
#include "data/image.h"
#include "onnx/inputs.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Checking so many bytes takes some seconds. */
enum { SLOW_TO_CHECK = 300000000 };

typedef struct walk {
    const task *t;
    const char *root;
    image_folder *f;
    buffer folders, files; /* Of paths that follow each other, and of folder_entry. */
    json_t *entered;       /* A set of folders, by device and inode. */
    onnx_listing unread, stray;
} walk;

static void add_folder(walk *w, const char *path) {
    buffer_append(w->t->ct, &w->folders, path, strlen(path) + 1);
}

static void add_file(walk *w, const char *path, const struct stat *status) {
    folder_entry entry = {.size = (uint64_t)status->st_size};
    buffer_append(w->t->ct, &w->f->paths, path, strlen(path) + 1);
    buffer_append(w->t->ct, &w->files, &entry, sizeof entry);
}

static bool is_new(const walk *w, const struct stat *folder) {
    const uint64_t key[] = {folder->st_dev, folder->st_ino};
    if (json_object_getn(w->entered, (const char *)key, sizeof key)) return false;
    return json_object_setn_new_nocheck(w->entered, (const char *)key, sizeof key, json_true()) ==
               0 ||
           fail_on_file(w->t->ct, w->root, CT_ERROR_MEMORY, "out of memory for its folders");
}

static void bar_root_and_above(const walk *w) {
    char path[PATH_MAX];
    struct stat status;
    size_t length = (size_t)snprintf(path, sizeof path, "%s", w->root);
    while (length < sizeof path && path_exists(w->t->ct, path, &status) && is_new(w, &status))
        length += (size_t)snprintf(path + length, sizeof path - length, "/..");
}

/* The last two are where macOS's archives and Synology's servers keep notes on each file. */
static bool is_hidden(const char *name) {
    return name[0] == '.' || strcmp(name, "__MACOSX") == 0 || strcmp(name, "@eaDir") == 0;
}

/* A folder's path ends with a slash. */
static void visit(walk *w, const char *folder, const char *name) {
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) return;
    char path[PATH_MAX + 1];
    int length = snprintf(path, PATH_MAX, "%s%s", folder, name);
    struct stat status = {0}; /* What is wrong with a file shows when it is checked. */
    if (length < PATH_MAX) path_exists(w->t->ct, path, &status);
    bool is_folder = S_ISDIR(status.st_mode);
    if (is_folder) memcpy(path + length, "/", 2);

    const char *relative = path + w->f->name_start;
    if (is_hidden(name))
        onnx_list(&w->stray, "%s", relative);
    else if (!is_folder)
        add_file(w, path, &status);
    else if (is_new(w, &status))
        add_folder(w, path);
    else
        onnx_list(&w->stray, "%s (a folder that was met before)", relative);
}

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static void read_folder(walk *w, const char *folder) {
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, by_name);
    bool is_root = !folder[w->f->name_start];
    if (count < 0 && (is_root || is_system_fault(errno)))
        fail_from_errno(w->t->ct, is_root ? w->root : folder, "list it");
    else if (count < 0)
        onnx_list(&w->unread, "%s (cannot list it)", folder + w->f->name_start);
    for (int i = 0; i < count; i++) {
        visit(w, folder, entries[i]->d_name);
        free(entries[i]);
    }
    if (count >= 0) free(entries);
}

/* A slash comes before all else, so "a/z" comes before "a b/a". */
static int by_path(const void *first, const void *second) {
    const char *a = ((const folder_entry *)first)->path, *b = ((const folder_entry *)second)->path;
    while (*a && *a == *b) a++, b++;
    return (*a == '/' ? 1 : (unsigned char)*a) - (*b == '/' ? 1 : (unsigned char)*b);
}

/* The paths have stopped moving, so the entries can point to them. */
static bool sort_files(const walk *w) {
    image_folder *f = w->f;
    f->images = w->files.data;
    if (ct_failed(f->ct)) return false;
    f->count = w->files.size / sizeof *f->images;
    const char *path = f->paths.data;
    for (size_t i = 0; i < f->count; i++, path += strlen(path) + 1) f->images[i].path = path;
    if (f->count) qsort(f->images, f->count, sizeof *f->images, by_path);
    return true;
}

static bool list_files(walk *w) {
    char folder[PATH_MAX + 1];
    snprintf(folder, sizeof folder, "%s%s", w->root,
             w->root[strlen(w->root) - 1] == '/' ? "" : "/");
    w->f->name_start = strlen(folder);
    bar_root_and_above(w);
    add_folder(w, folder);
    for (size_t at = 0; at < w->folders.size && !ct_failed(w->t->ct); at += strlen(folder) + 1) {
        snprintf(folder, sizeof folder, "%s", (const char *)w->folders.data + at);
        read_folder(w, folder);
    }
    return sort_files(w);
}

static bool starts_with_split(const char *name) {
    static const char *const splits[] = {"train/",      "training/", "val/",    "valid/",
                                         "validation/", "test/",     "testing/"};
    for (size_t i = 0; i < sizeof splits / sizeof *splits; i++) {
        size_t same = 0; /* The bit makes a capital small. */
        while (splits[i][same] && name[same] && (name[same] | 0x20) == splits[i][same]) same++;
        if (!splits[i][same]) return true;
    }
    return false;
}

static bool check_not_split(const walk *w) {
    bool split = false;
    for (size_t i = 0; w->t->purpose != TO_PREDICT && i < w->f->count; i++) {
        const char *name = image_name(w->f, i);
        if (starts_with_split(name))
            split = true;
        else if (strchr(name, '/'))
            return true;
    }
    return !split || fail_on_file(w->t->ct, w->root, CT_ERROR_FILE,
                                  "its folders are parts of the data, such as train and test, and "
                                  "not classes; give one of them as --data%s",
                                  w->t->purpose == TO_TRAIN ? ", and another as --validation" : "");
}

static bool is_usable(walk *w, const char *path) {
    const char *name = path + w->f->name_start;
    image_fault fault;
    bool is_image = image_check(path, &fault);
    if (is_image && (w->t->purpose == TO_PREDICT || strchr(name, '/'))) return true;
    if (is_image)
        onnx_list(&w->unread, "%s (it is in no class's folder)", name);
    else if (fault.of_system)
        fail_on_file(w->t->ct, path, fault.code, "%s", fault.cause);
    else if (fault.foreign)
        onnx_list(&w->stray, "%s", name);
    else
        onnx_list(&w->unread, "%s (%s)", name, fault.cause);
    return false;
}

/* Only decoding finds damage inside a JPEG, and it costs less than one epoch's reading. */
static bool keep_usable(walk *w) {
    image_folder *f = w->f;
    uint64_t bytes = 0;
    for (size_t i = 0; i < f->count; i++) bytes += f->images[i].size;
    if (bytes > SLOW_TO_CHECK)
        task_note(w->t, "Checking the %zu files in %s takes a while.", f->count, w->root);
    size_t kept = 0;
    for (size_t i = 0; i < f->count && !ct_failed(f->ct); i++)
        if (is_usable(w, f->images[i].path)) f->images[kept++] = f->images[i];
    f->count = kept;
    return !ct_failed(f->ct);
}

static bool report(walk *w) {
    size_t unread = w->unread.count, stray = w->stray.count, all = unread + stray;
    char lists[2 * sizeof w->stray.text + 64] = "";
    int length = 0;
    if (unread)
        length = snprintf(lists, sizeof lists, "; %zu unusable: %s", unread,
                          onnx_listing_text(&w->unread));
    if (stray)
        snprintf(lists + length, sizeof lists - (size_t)length, "; %zu stray: %s", stray,
                 onnx_listing_text(&w->stray));
    if (!w->f->count)
        return fail_on_file(w->t->ct, w->root, CT_ERROR_FILE, "it has no PNG or JPEG images%s%s",
                            w->t->purpose == TO_PREDICT ? "" : " in a folder for each class",
                            lists);
    if (all)
        task_note(w->t, "In %s, skipped %zu file%s%s.", w->root, all, all > 1 ? "s" : "", lists);
    return true;
}

static bool open_one(walk *w, const struct stat *status) {
    const char *path = w->root, *slash = strrchr(path, '/');
    image_fault fault;
    if (!image_check(path, &fault))
        return fail_on_file(w->t->ct, path, fault.code, "%s", fault.cause);
    if (w->t->purpose != TO_PREDICT)
        return fail_on_file(w->t->ct, path, CT_ERROR_FILE,
                            "one image has no label; give a folder with a folder for each class");
    w->f->name_start = slash ? (size_t)(slash + 1 - path) : 0;
    add_file(w, path, status);
    return sort_files(w);
}

/* The first look for splits spares a long wait, and the second is not misled by stray files. */
static bool open_all(walk *w) {
    return list_files(w) && check_not_split(w) && keep_usable(w) && check_not_split(w) && report(w);
}

bool image_folder_open(image_folder *f, const task *t, const char *path) {
    *f = (image_folder){.ct = t->ct};
    struct stat status;
    if (stat(path, &status) != 0) return fail_from_errno(t->ct, path, "open");
    walk w = {t, path, f, .entered = json_object()};
    bool ok = S_ISDIR(status.st_mode) ? open_all(&w) : open_one(&w, &status);
    ct_free(t->ct, w.folders.data);
    json_decref(w.entered);
    return ok;
}

void image_folder_close(const image_folder *f) {
    ct_free(f->ct, f->images);
    ct_free(f->ct, f->paths.data);
}
