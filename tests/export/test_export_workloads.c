/* Ten training steps of exported models, as their example programs take them, against the library.
 */
#include "bench/parts.h"
#include "export/built.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { STEPS = 10 };

static const double tolerance = 1e-4;

static ct_value small_cnn_loss(const ct_value *batch, void *user) {
    const ct_function *layers = user;
    ct_tensor x =
        ct_call_layer(layers[1], ct_call1(layers[0], batch[0]), ct_scalar(cx, CT_BOOL, true));
    x = ct_relu(ct_call1(layers[2], ct_max_pool(ct_relu(x), CT_DIMS(2, 2), NULL)));
    x = ct_reshape(ct_avg_pool(x, CT_DIMS(2, 2), NULL), CT_DIMS(ct_dim(x, 0), -1));
    return ct_cross_entropy(ct_call1(layers[3], x), batch[1], NULL);
}

static model small_cnn(ct_tensor key) {
    layer_list all = no_layers(key);
    ct_layer_options no_bias = CT_LAYER_DEFAULTS;
    no_bias.bias = false;
    ct_function layers[4];
    layers[0] = listed(&all, ct_conv_layer(all.name, all.key, 3, 8, CT_DIMS(3, 3), &no_bias));
    layers[1] = listed(&all, ct_batch_norm_layer(all.name, all.key, 8, NULL));
    layers[2] = listed(&all, ct_conv_layer(all.name, all.key, 8, 16, CT_DIMS(3, 3), NULL));
    layers[3] = linear_layer(&all, 64, 10);
    return (model){.loss = loss_function(cx, small_cnn_loss, layers, sizeof layers),
                   .batch = {random_normal(key, INPUTS_KEY, CT_F32, CT_DIMS(6, 14, 14, 3)),
                             random_labels(key, TARGETS_KEY, 10, CT_DIMS(6))}};
}

/* Writes the files, and then takes the same steps in the library. */
static void export_and_train(model (*build)(ct_tensor key), double losses[STEPS]) {
    model m = build(ct_key(cx, 0));
    ct_adamw_options adamw = CT_ADAMW_DEFAULTS;
    adamw.learning_rate = 3e-4;
    ct_function trainer = ct_trainer(m.loss, ct_adamw(cx, &adamw), NULL);
    ct_export_options options = CT_EXPORT_DEFAULTS;
    options.result_name = "loss";
    write_files(ct_export(trainer, m.batch, BATCH_TENSORS, &options));
    for (int i = 0; i < STEPS; i++) losses[i] = ct_item(ct_call(trainer, m.batch, BATCH_TENSORS));
    if (!(losses[STEPS - 1] < losses[0] * (1 - 100 * tolerance)))
        fail_test("the loss goes only from %g to %g", losses[0], losses[STEPS - 1]);
}

static void expect_losses(const char *printed, const double expected[STEPS]) {
    for (int i = 0; i < STEPS; i++) {
        if (strncmp(printed, "loss ", strlen("loss ")) != 0)
            fail_test("step %d prints %.200s", i + 1, printed);
        char *end;
        double loss = strtod(printed + strlen("loss "), &end);
        if (!(fabs(loss - expected[i]) < tolerance * expected[i]))
            fail_test("the loss of step %d is %.7g, not %.7g", i + 1, loss, expected[i]);
        printed = end + strspn(end, "\r\n");
    }
    assert_string_equal(printed, "");
}

static const workload *workload_called(const char *name) {
    const workload *w = workloads;
    while (strcmp(w->name, name) != 0) w++;
    return w;
}

static void check_model(model (*build)(ct_tensor key), const char *flags) {
    double expected[STEPS];
    export_and_train(build, expected);
    expect_losses(shell("%s %s *.c -lm && ./a.out", strict_compiler(), flags), expected);
}

TEST(tiny) { check_model(workload_called("tiny")->build, "-O2"); }
TEST(mlp) { check_model(workload_called("mlp")->build, "-O3 -march=native"); }
TEST(rnn) { check_model(workload_called("rnn")->build, "-O2"); }
TEST(pinn) { check_model(workload_called("pinn")->build, "-O2"); }
TEST(cnn) { check_model(small_cnn, "-O2"); }
TEST(a_gpt) { check_model(shallow_gpt, "-O2"); }

/* The linker holds it to the limits. All but the first weights counts as code: the C library's part
 * and the example's data too. The stack has 4 KB. */
TEST(tiny_trains_on_a_cortex_m4_in_32_kb_of_code_and_128_kb_of_memory) {
    enum { CODE = 32000, MEMORY = 128000, WEIGHTS = 4 * (17 * 64 + 65 * 64 + 65 * 4) };
    double expected[STEPS];
    export_and_train(workload_called("tiny")->build, expected);
    print_message(
        "%s",
        shell("arm-none-eabi-gcc -std=c99 -Wall -Wextra -pedantic -Werror -Os -mcpu=cortex-m4 "
              "-mfloat-abi=hard -mfpu=fpv4-sp-d16 -ffunction-sections -fdata-sections "
              "--specs=picolibc.specs --oslib=semihost --crt0=hosted "
              "-Wl,--defsym=__flash=0,--defsym=__flash_size=%d,"
              "--defsym=__ram=0x20000000,--defsym=__ram_size=%d,--defsym=__stack_size=4096 *.c -lm "
              "&& arm-none-eabi-size a.out",
              CODE + WEIGHTS, MEMORY));
    expect_losses(shell("timeout 100 qemu-system-arm -M mps2-an386 -display none -monitor none "
                        "-serial none -semihosting -kernel a.out"),
                  expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        EXPORT_CASE(tiny),
        EXPORT_CASE(mlp),
        EXPORT_CASE(rnn),
        EXPORT_CASE(pinn),
        EXPORT_CASE(cnn),
        EXPORT_CASE(a_gpt),
        EXPORT_CASE(tiny_trains_on_a_cortex_m4_in_32_kb_of_code_and_128_kb_of_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
