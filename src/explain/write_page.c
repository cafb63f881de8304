/* The report as a page: the files in page/, which the build embeds, around the report's JSON. */
#include "explain/report.h"

#include <string.h>

static const unsigned char before_data[] = {
#include "page_before_data.inc"
};
static const unsigned char after_data[] = {
#include "page_after_data.inc"
};

/* Only a '<' can end a script element or change how it is read. In JSON one stands only inside a
 * string, where it has an escape. */
static void add_to_script(text *out, const char *data) {
    for (;;) {
        size_t length = strcspn(data, "<");
        text_add_bytes(out, data, length);
        if (!data[length]) return;
        text_add(out, "\\u003c");
        data += length + 1;
    }
}

void write_page(text *out, const report *r) {
    text data = {.arena = out->arena};
    write_json(&data, r);
    text_add_bytes(out, before_data, sizeof before_data);
    if (data.chars) add_to_script(out, data.chars);
    text_add_bytes(out, after_data, sizeof after_data);
}
