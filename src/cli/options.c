/* Reads a command line against a subcommand's table of options. */
#include "entries.h"
#include "print.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* The place of the option in the table, or of the table's end. */
static size_t place_of(const command *c, const char *name) {
    size_t i = 0;
    while (c->options[i].name && strcmp(c->options[i].name, name) != 0) i++;
    return i;
}

const char *option_text(const job *j, const char *name) {
    return j->values[place_of(j->command, name)];
}

bool has_option(const job *j, const char *name) { return option_text(j, name) != NULL; }

/* Reads digits and moves past them. -1 if there are none, or too many. */
static int64_t read_number(const char **text) {
    if (!isdigit((unsigned char)**text)) return -1;
    char *end = NULL;
    errno = 0;
    int64_t number = strtoll(*text, &end, 10);
    *text = end;
    return errno ? -1 : number;
}

int64_t option_count(const job *j, const char *name, int64_t otherwise) {
    const char *text = option_text(j, name);
    return text ? read_number(&text) : otherwise;
}

bool next_size(job *j, const char **text, const char **name, int64_t *size) {
    size_t length = strcspn(*text, "=,");
    if (!length || (*text)[length] != '=') return false;
    const char *rest = *text + length + 1;
    *size = read_number(&rest);
    if (*size < 0 || (*rest && *rest != ',')) return false;
    *name = job_text(j, "%.*s", (int)length, *text);
    *text = *rest ? rest + 1 : rest;
    return true;
}

int read_numbers(const char *text, char separator, double *values, int most) {
    for (int count = 1; count <= most; count++) {
        char part[64], *end = NULL;
        size_t length = strcspn(text, (char[]){separator, 0});
        snprintf(part, sizeof part, "%.*s", (int)length, text);
        *values = strtod(part, &end);
        if (!length || end != part + length || !isfinite(*values++)) return 0;
        if (!text[length]) return count;
        text += length + 1;
    }
    return 0;
}

double option_number(const job *j, const char *name, double otherwise) {
    const char *text = option_text(j, name);
    return text ? strtod(text, NULL) : otherwise;
}

/* 0 at a fault. */
static int64_t read_bytes(const char *text) {
    static const char *const units[] = {"", "KB", "MB", "GB", "TB"};
    char *unit = NULL;
    double bytes = strtod(text, &unit);
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (strcasecmp(unit, units[i]) == 0) return bytes >= 1 && bytes < 1e18 ? (int64_t)bytes : 0;
        bytes *= 1000;
    }
    return 0;
}

int64_t option_bytes(const job *j, const char *name) {
    const char *text = option_text(j, name);
    return text ? read_bytes(text) : 0;
}

static int position_among(const char *choices, const char *word) {
    for (int position = 0;; choices++, position++) {
        size_t length = strcspn(choices, "|");
        if (length == strlen(word) && strncmp(choices, word, length) == 0) return position;
        choices += length;
        if (!*choices) return -1;
    }
}

static bool is_choice(const char *choices, const char *word) {
    return position_among(choices, word) >= 0;
}

int option_choice(const job *j, const char *name) {
    const char *text = option_text(j, name);
    return text ? position_among(j->command->options[place_of(j->command, name)].placeholder, text)
                : -1;
}

static bool is_extent(const char *text) {
    int64_t height = read_number(&text), width = height;
    if (*text == 'x') {
        text++;
        width = read_number(&text);
    }
    return !*text && height > 0 && width > 0 && height < INT32_MAX && width < INT32_MAX;
}

static bool is_list_of_sizes(job *j, const char *text) {
    const char *name = NULL;
    int64_t size = 0;
    while (*text)
        if (!next_size(j, &text, &name, &size)) return false;
    return true;
}

/* What the option takes, if that is not this value. Otherwise NULL. */
static const char *wanted_instead(job *j, const option *o, const char *value) {
    double x[3];
    switch (o->kind) {
    case OPTION_WHOLE:
        return read_number(&value) >= 0 && !*value ? NULL : "a whole number from 0 up";
    case OPTION_NUMBER:
        return read_numbers(value, ',', x, 1) && *x >= 0 ? NULL : "a number from 0 up";
    case OPTION_BYTES: return read_bytes(value) ? NULL : "a size like 800MB or 1.5GB";
    case OPTION_SHARE:
        return read_numbers(value, ',', x, 1) && *x > 0 && *x < 1 ? NULL
                                                                  : "a number between 0 and 1";
    case OPTION_TRIPLE:
        return read_numbers(value, ',', x, 3) % 2 ? NULL : "one number, or three like 0.5,0.4,0.4";
    case OPTION_EXTENT: return is_extent(value) ? NULL : "a size like 224 or 240x320";
    case OPTION_CHOICE: return is_choice(o->placeholder, value) ? NULL : o->placeholder;
    case OPTION_COUNT:
        return read_number(&value) > 0 && !*value ? NULL : "a whole number from 1 up";
    case OPTION_SIZES: return is_list_of_sizes(j, value) ? NULL : "sizes like batch=8,sequence=128";
    default: return NULL;
    }
}

static bool starts_option(const char *word) { return strncmp(word, "--", 2) == 0; }

const option *option_in(const command *c, const char *word) {
    if (!starts_option(word)) return NULL;
    size_t length = strcspn(word + 2, "=");
    for (const option *o = c->options; o->name; o++)
        if (strlen(o->name) == length && strncmp(o->name, word + 2, length) == 0) return o;
    return NULL;
}

bool mentions_option(const job *j, char **words, const char *name) {
    for (; *words; words++) {
        const option *o = option_in(j->command, *words);
        if (o && strcmp(o->name, name) == 0) return true;
    }
    return false;
}

/* The functions below give what is wrong with the call, or NULL. */

static const char *unknown_option(job *j, const char *spelling) {
    entries known = {0};
    for (const option *o = j->command->options; o->name; o++)
        add_name(j, &known, job_text(j, "--%s", o->name));
    add_name(j, &known, "--help");
    return job_text(j, "%s has no option \"%s\"%s", j->command->name, spelling,
                    suggestion(j, &known, spelling));
}

/* Moves `words` to the option's last word. */
static const char *take_option(job *j, char ***words) {
    const char *word = **words, *equals = strchr(word, '='), *value = equals ? equals + 1 : NULL;
    const char *spelling = job_text(j, "%.*s", (int)strcspn(word, "="), word);
    const option *o = option_in(j->command, word);
    if (!o) return unknown_option(j, spelling);
    size_t place = place_of(j->command, o->name);
    if (j->values[place]) return job_text(j, "%s is given twice", spelling);
    if (o->kind == OPTION_FLAG) {
        j->values[place] = "";
        return value ? job_text(j, "%s takes no value", spelling) : NULL;
    }
    if (!value && (*words)[1] && !starts_option((*words)[1])) value = *++*words;
    if (!value || !*value) return job_text(j, "%s needs a value: %s", spelling, o->placeholder);
    j->values[place] = value;
    const char *wanted = wanted_instead(j, o, value);
    return wanted ? job_text(j, "%s takes %s, not \"%s\"", spelling, wanted, value) : NULL;
}

static const char *take_words(job *j, char **words) {
    const char *fault = NULL;
    for (bool past_options = false; *words && !fault; words++) {
        if (!past_options && strcmp(*words, "--") == 0)
            past_options = true;
        else if (!past_options && **words == '-')
            fault = take_option(j, &words);
        else if (j->path)
            fault = job_text(j, "\"%s\" is one argument too many", *words);
        else
            j->path = *words;
    }
    return fault || j->path ? fault : "the model is missing";
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return strcmp(a, b) == 0 || (stat(a, &first) == 0 && stat(b, &second) == 0 &&
                                 first.st_dev == second.st_dev && first.st_ino == second.st_ino);
}

static const char *check_destination(job *j, const option *out, const char *path) {
    if (is_same_file(path, j->path))
        return job_text(j, "--%s would overwrite the model", out->name);
    for (const option *o = j->command->options; o->name; o++) {
        const char *other = option_text(j, o->name);
        bool is_file = o->kind == OPTION_READ || o->kind == OPTION_WRITE;
        if (o != out && is_file && other && is_same_file(path, other))
            return job_text(j, "--%s would overwrite the file of --%s", out->name, o->name);
    }
    return NULL;
}

/* An option's `needs` as a user would type them, unless the call meets them. */
static const char *unmet(job *j, const char *needs) {
    int length = (int)strcspn(needs, "=|");
    const char *name = job_text(j, "%.*s", length, needs), *rest = needs + length;
    const char *value = option_text(j, name);
    if (*rest == '=')
        return value && strcmp(value, rest + 1) == 0 ? NULL
                                                     : job_text(j, "--%s %s", name, rest + 1);
    if (value) return NULL;
    if (!*rest) return job_text(j, "--%s", name);
    const char *others = unmet(j, rest + 1);
    return others ? job_text(j, "--%s or %s", name, others) : NULL;
}

static const char *check_option(job *j, const option *o) {
    const char *value = option_text(j, o->name);
    if (!value) return o->required ? job_text(j, "--%s is missing", o->name) : NULL;
    if (o->excludes && has_option(j, o->excludes))
        return job_text(j, "--%s and --%s do not go together", o->name, o->excludes);
    const char *lacking = o->needs ? unmet(j, o->needs) : NULL;
    if (lacking) return job_text(j, "--%s needs %s", o->name, lacking);
    return o->kind == OPTION_WRITE ? check_destination(j, o, value) : NULL;
}

parse_result parse_options(job *j, char **words, const char **fault) {
    for (char **word = words; *word && strcmp(*word, "--") != 0; word++)
        if (is_choice("--help|-h", *word)) return WANTS_HELP;
    j->values = job_alloc(j, place_of(j->command, "") + 1, sizeof *j->values);
    *fault = take_words(j, words);
    for (const option *o = j->command->options; o->name && !*fault; o++)
        *fault = check_option(j, o);
    return *fault ? WRONG_CALL : PARSED;
}
