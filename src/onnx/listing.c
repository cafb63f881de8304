#include "inputs.h"

#include <stdarg.h>
#include <string.h>

enum { LONGEST_ITEM = 200, ROOM_FOR_COUNT = 32 };

void onnx_list(onnx_listing *list, const char *format, ...) {
    char item[LONGEST_ITEM];
    va_list args;
    va_start(args, format);
    vsnprintf(item, sizeof item, format, args);
    va_end(args);

    size_t room = sizeof list->text - list->length;
    if (list->left_out || strlen(item) + ROOM_FOR_COUNT + 2 > room)
        list->left_out++;
    else
        list->length += (size_t)snprintf(list->text + list->length, room, "%s%s",
                                         list->count ? ", " : "", item);
    list->count++;
}

const char *onnx_listing_text(onnx_listing *list) {
    if (list->left_out)
        snprintf(list->text + list->length, ROOM_FOR_COUNT, " and %zu more", list->left_out);
    return list->count ? list->text : "none";
}
