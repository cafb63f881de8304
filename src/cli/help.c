#include "command.h"

enum { HELP_COLUMN = 26, USAGE_COLUMNS = 72 };

/* Returns the number of columns that it takes. */
static int print_option(FILE *stream, const char *before, const option *o) {
    if (!o->placeholder) return fprintf(stream, "%s--%s", before, o->name);
    return fprintf(stream, "%s--%s %s", before, o->name, o->placeholder);
}

void print_usage(FILE *stream, const command *c) {
    int column = fprintf(stream, "usage: cotan %s MODEL.onnx", c->name);
    bool has_others = false;
    for (const option *o = c->options; o->name; o++) {
        has_others |= !o->required;
        if (!o->required) continue;
        if (column > USAGE_COLUMNS) column = fprintf(stream, "\n      ");
        column += print_option(stream, " ", o);
    }
    fputs(has_others ? " [OPTIONS]\n" : "\n", stream);
}

void print_help(const command *c) {
    print_usage(stdout, c);
    printf("\n%s\n\nOptions:\n", c->description);
    for (const option *o = c->options; o->name; o++) {
        int width = print_option(stdout, "  ", o);
        if (width > HELP_COLUMN) {
            putchar('\n');
            width = 0;
        }
        printf("%*s  %s\n", HELP_COLUMN - width, "", o->help);
    }
    printf("\nExample:\n  %s\n", c->example);
}
