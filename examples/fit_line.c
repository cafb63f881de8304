/* Fits a line to four points. */
#include <cotan/cotan.h>
#include <stdio.h>

static ct_value loss(const ct_value *batch, void *layer) {
    return ct_squared_error(ct_call1(*(ct_function *)layer, batch[0]), batch[1], NULL);
}

int main(void) {
    ct_context *ct = ct_context_new(NULL);
    ct_tensor batch[] = {ct_tensor_new(ct, CT_F32, CT_DIMS(4, 1), (float[]){0, 1, 2, 3}),
                         ct_tensor_new(ct, CT_F32, CT_DIMS(4, 1), (float[]){1, 3, 5, 7})};
    ct_function line = ct_linear_layer("line", ct_key(ct, 0), 1, 1, NULL);
    ct_function step =
        ct_trainer(ct_function_new(ct, 2, loss, &line, NULL), ct_sgd(ct, NULL), NULL);
    for (int i = 0; i < 2000; i++) ct_drop(ct_call(step, batch, 2));

    ct_value learnt = ct_bound(line);
    printf("y = %.2f x + %.2f\n", ct_item(ct_at(learnt, 0)), ct_item(ct_at(learnt, 1)));
    bool failed = ct_failed(ct);
    if (failed) fprintf(stderr, "%s\n", ct_error_message(ct));
    ct_context_free(ct);
    return failed;
}
