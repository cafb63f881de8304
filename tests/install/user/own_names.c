/* Names that the libraries use inside. A program must be free to have them too. */
#include <stdlib.h>

void map_put(void) { abort(); }
void fail(void) { abort(); }
void fail_on_file(void) { abort(); }
