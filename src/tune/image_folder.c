/* The walk goes level by level, and enters each folder once, and none that holds the root. So it
 * ends whatever the links are, and a link inside one class cannot claim another's folder. */
#include "tune/image_folder.h"

#include "data/image.h"
#include "onnx/inputs.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Checking so many bytes takes some seconds. */
enum { SLOW_TO_CHECK = 300000000 };

typedef struct walk {
    const task *t;
    const char *root;
    image_folder *f;
    entry_list folders;
    json_t *entered; /* A set of folders, by device and inode. */
    onnx_listing unread, stray;
} walk;

static bool append(ct_context *ct, entry_list *list, const char *path, uint64_t size) {
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 16;
        folder_entry *items = ct_alloc(ct, capacity, sizeof *items);
        if (!items) return false;
        if (list->count) memcpy(items, list->items, list->count * sizeof *items);
        ct_free(ct, list->items);
        *list = (entry_list){items, list->count, capacity};
    }
    size_t bytes = strlen(path) + 1;
    char *copy = ct_alloc(ct, bytes, 1);
    if (copy) list->items[list->count++] = (folder_entry){memcpy(copy, path, bytes), size, 0};
    return copy;
}

static void free_list(ct_context *ct, const entry_list *list) {
    for (size_t i = 0; i < list->count; i++) ct_free(ct, list->items[i].path);
    ct_free(ct, list->items);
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
    while (length < sizeof path && stat(path, &status) == 0 && is_new(w, &status))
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
    if (length < PATH_MAX) stat(path, &status);
    bool is_folder = S_ISDIR(status.st_mode);
    if (is_folder) memcpy(path + length, "/", 2);

    const char *relative = path + w->f->name_start;
    if (is_hidden(name))
        onnx_list(&w->stray, "%s", relative);
    else if (!is_folder)
        append(w->t->ct, &w->f->images, path, (uint64_t)status.st_size);
    else if (is_new(w, &status))
        append(w->t->ct, &w->folders, path, 0);
    else
        onnx_list(&w->stray, "%s (a folder that was met before)", relative);
}

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static void read_folder(walk *w, const char *folder) {
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, by_name);
    if (count < 0 && !folder[w->f->name_start])
        fail_from_errno(w->t->ct, w->root, "list it");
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

static bool list_files(walk *w) {
    char root[PATH_MAX + 1];
    snprintf(root, sizeof root, "%s%s", w->root, w->root[strlen(w->root) - 1] == '/' ? "" : "/");
    w->f->name_start = strlen(root);
    bar_root_and_above(w);
    append(w->t->ct, &w->folders, root, 0);
    for (size_t i = 0; i < w->folders.count && !ct_failed(w->t->ct); i++)
        read_folder(w, w->folders.items[i].path);
    const entry_list *files = &w->f->images;
    if (files->count) qsort(files->items, files->count, sizeof *files->items, by_path);
    return !ct_failed(w->t->ct);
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
    for (size_t i = 0; w->t->purpose != TO_PREDICT && i < w->f->images.count; i++) {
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
    else if (fault.code == CT_ERROR_MEMORY)
        fail_on_file(w->t->ct, path, fault.code, "%s", fault.cause);
    else if (fault.foreign)
        onnx_list(&w->stray, "%s", name);
    else
        onnx_list(&w->unread, "%s (%s)", name, fault.cause);
    return false;
}

/* Only decoding finds damage inside a JPEG, and it costs less than one epoch's reading. */
static bool keep_usable(walk *w) {
    entry_list *files = &w->f->images;
    uint64_t bytes = 0;
    for (size_t i = 0; i < files->count; i++) bytes += files->items[i].size;
    if (bytes > SLOW_TO_CHECK)
        task_note(w->t, "Checking the %zu files in %s takes a while.", files->count, w->root);
    size_t kept = 0;
    for (size_t i = 0; i < files->count; i++)
        if (!ct_failed(w->t->ct) && is_usable(w, files->items[i].path))
            files->items[kept++] = files->items[i];
        else
            ct_free(w->t->ct, files->items[i].path);
    files->count = kept;
    return !ct_failed(w->t->ct);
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
    if (!w->f->images.count)
        return fail_on_file(w->t->ct, w->root, CT_ERROR_FILE, "it has no PNG or JPEG images%s%s",
                            w->t->purpose == TO_PREDICT ? "" : " in a folder for each class",
                            lists);
    if (all)
        task_note(w->t, "In %s, skipped %zu file%s%s.", w->root, all, all > 1 ? "s" : "", lists);
    return true;
}

static bool open_one(image_folder *f, const task *t, const char *path, uint64_t size) {
    image_fault fault;
    if (!image_check(path, &fault)) return fail_on_file(t->ct, path, fault.code, "%s", fault.cause);
    if (t->purpose != TO_PREDICT)
        return fail_on_file(t->ct, path, CT_ERROR_FILE,
                            "one image has no label; give a folder with a folder for each class");
    const char *slash = strrchr(path, '/');
    f->name_start = slash ? (size_t)(slash + 1 - path) : 0;
    return append(t->ct, &f->images, path, size);
}

bool image_folder_open(image_folder *f, const task *t, const char *path) {
    *f = (image_folder){.ct = t->ct};
    struct stat status;
    if (stat(path, &status) != 0) return fail_from_errno(t->ct, path, "open");
    if (!S_ISDIR(status.st_mode)) return open_one(f, t, path, (uint64_t)status.st_size);
    walk w = {t, path, f, .entered = json_object()};
    /* The first look for splits spares a long wait, and the second is not misled by strays. */
    bool ok = list_files(&w) && check_not_split(&w) && keep_usable(&w) && check_not_split(&w) &&
              report(&w);
    free_list(t->ct, &w.folders);
    json_decref(w.entered);
    return ok;
}

void image_folder_close(const image_folder *f) { free_list(f->ct, &f->images); }
