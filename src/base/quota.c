#include "base/quota.h"

#include "base/text.h"
#include "base/util.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATH_SIZE = 1024, LINE_SIZE = 64 };

static FILE *open_in(const char *folder, const char *name) {
    char path[2 * PATH_SIZE];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_SIZE ? fopen(path, "re")
                                                                          : NULL;
}

/* Number `index` of the file's first line. It is 0 if there is none, as for the word "max". */
static int64_t read_number(const char *folder, const char *name, int index) {
    char line[LINE_SIZE];
    FILE *file = open_in(folder, name);
    char *at = file ? fgets(line, sizeof line, file) : NULL;
    if (file) fclose(file);
    int64_t number = 0;
    for (int i = 0; at && i <= index; i++) number = strtoll(at, &at, 10);
    return number;
}

static int64_t own_quota(const char *folder, bool unified) {
    int64_t time = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (time <= 0) return INT_MAX;
    int64_t period = read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    return period > 0 ? (time - 1) / period + 1 : INT_MAX;
}

/* A container may see its own group at the top, under a path that leads nowhere. Walking up finds
 * that too. */
static int64_t quota_along(const char *root, const char *group, bool unified) {
    char folder[PATH_SIZE];
    int top = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s", root, unified ? "" : "/cpu");
    if (top + strlen(group) >= sizeof folder) return INT_MAX;
    memcpy(folder + top, group, strlen(group) + 1);
    int64_t least = own_quota(folder, unified);
    for (char *slash; (slash = strrchr(folder + top, '/'));) {
        *slash = '\0';
        least = min_i64(least, own_quota(folder, unified));
    }
    return least;
}

/* Each line is "number:controllers:path". The second version's has no controllers. */
int processor_quota(const char *root) {
    FILE *groups = open_in(root, "proc/self/cgroup");
    if (!groups) return INT_MAX;
    int64_t least = INT_MAX;
    for (char line[PATH_SIZE]; fgets(line, sizeof line, groups);) {
        line[strcspn(line, "\n")] = '\0';
        char *first = strchr(line, ':'), *second = first ? strchr(first + 1, ':') : NULL;
        if (!second) continue;
        *second = '\0';
        bool unified = second == first + 1;
        if (unified || is_listed(first + 1, "cpu"))
            least = min_i64(least, quota_along(root, second + 1, unified));
    }
    fclose(groups);
    return (int)least;
}
