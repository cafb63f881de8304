/* Answers the scripts in shells/, which ask what may come next on a command line.
 *
 * Each line of an answer is a word, perhaps with a tab and its meaning. Or the only line is
 * ":files" or ":folders". The shell picks those that fit what has been typed. */
#include "command.h"

#include <string.h>

static void offer_commands(void) {
    for (const command *const *c = commands; *c; c++) printf("%s\t%s\n", (*c)->name, (*c)->summary);
}

static void offer_values(const option *o) {
    if (o->kind == OPTION_READ || o->kind == OPTION_WRITE) puts(":files");
    if (o->kind == OPTION_FOLDER) puts(":folders");
    if (o->kind != OPTION_CHOICE) return;
    for (const char *c = o->placeholder; *c; c++) putchar(*c == '|' ? '\n' : *c);
    putchar('\n');
}

static void offer_options(const job *j, char **earlier) {
    for (const option *o = j->command->options; o->name; o++)
        if (!mentions_option(j, earlier, o->name)) printf("--%s\t%s\n", o->name, o->help);
    puts("--help\tList the options");
}

static void complete_call(const job *j, char **earlier, const char *last) {
    const option *waiting = NULL; /* For its value. */
    bool has_model = false;
    for (char **word = earlier; *word; word++) {
        has_model |= !waiting && **word != '-';
        const option *o = option_in(j->command, *word);
        waiting = o && o->kind != OPTION_FLAG && !strchr(*word, '=') ? o : NULL;
    }
    if (!waiting && strchr(last, '=')) waiting = option_in(j->command, last);

    if (waiting)
        offer_values(waiting);
    else if (has_model || *last == '-')
        offer_options(j, earlier);
    else
        puts(":files");
}

void complete(job *j, char **words) {
    size_t count = 0;
    while (words[count] && words[count + 1]) count++;
    const char *last = words[count];
    words[count] = NULL;

    if (count == 0) {
        offer_commands();
        puts("help\tList the commands, or the options of one\n--version\tPrint the version");
    } else if (count == 1 && strcmp(words[0], "help") == 0) {
        offer_commands();
    } else if ((j->command = command_named(words[0]))) {
        complete_call(j, words + 1, last);
    }
}
