#include "net-c/net.c"
#include "net-c/net_weights.c"

int main(void) {
    float x[8 * 4] = {0}, loss = 0;
    int64_t labels[8] = {0};
#include "calling-it.inc"
    return !(loss > 0);
}
