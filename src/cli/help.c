#include "command.h"

enum { HELP_COLUMN = 24 };

/* Returns the number of columns that it takes. */
static int print_option(FILE *stream, const char *before, const option *o) {
    if (!o->placeholder) return fprintf(stream, "%s--%s", before, o->name);
    return fprintf(stream, "%s--%s %s", before, o->name, o->placeholder);
}

void print_usage(FILE *stream, const command *c) {
    fprintf(stream, "usage: cotan %s MODEL.onnx", c->name);
    bool has_others = false;
    for (const option *o = c->options; o->name; o++) {
        if (o->required)
            print_option(stream, " ", o);
        else
            has_others = true;
    }
    fputs(has_others ? " [OPTIONS]\n" : "\n", stream);
}

void print_help(const command *c) {
    print_usage(stdout, c);
    printf("\n%s\n\nOptions:\n", c->description);
    for (const option *o = c->options; o->name; o++) {
        int width = print_option(stdout, "  ", o);
        printf("%*s  %s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 0, "", o->help);
    }
    printf("\nExample:\n  %s\n", c->example);
}
