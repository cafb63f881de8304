/* The rewriting engine is not exported, so these rows are only compiled. */
#include "rewrite/rule.h"

bool keeps_type(const match *m) { return m; }

const rule rules[] = {
#include "adding-a-rewrite.inc"
};

int main(void) {}
