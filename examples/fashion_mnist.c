/* Trains a small convolutional network on Fashion-MNIST:
 * fashion_mnist [--data DIR] [--precision full|bf16] */
#include <cotan/cotan.h>
#include <cotan/io.h>

#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BATCH = 64, EPOCHS = 3, TEST_BATCH = 500 };

typedef struct network {
    ct_function conv1, conv2, hidden, out;
} network;

static ct_tensor logits(const network *n, ct_tensor images) {
    ct_tensor x = ct_scale(ct_cast(images, CT_F32), 1.0 / 255);
    x = ct_reshape(x, CT_DIMS(-1, 28, 28, 1));
    x = ct_max_pool(ct_relu(ct_call1(n->conv1, x)), CT_DIMS(2, 2), NULL);
    x = ct_max_pool(ct_relu(ct_call1(n->conv2, x)), CT_DIMS(2, 2), NULL);
    x = ct_reshape(x, CT_DIMS(ct_dim(x, 0), -1));
    return ct_call1(n->out, ct_relu(ct_call1(n->hidden, x)));
}

static ct_value loss(const ct_value *batch, void *user) {
    return ct_cross_entropy(logits(user, batch[0]), batch[1], NULL);
}

static ct_value count_right(const ct_value *batch, void *user) {
    ct_tensor guesses = ct_argmax(logits(user, batch[0]), -1, false);
    ct_tensor right = ct_equal(guesses, ct_cast(batch[1], CT_I64));
    return ct_sum(ct_cast(right, CT_I64), CT_ALL_AXES, false);
}

/* The learning rate falls in a straight line to 0. */
static ct_value decay(const ct_value *step, void *total) {
    return ct_sub(ct_scalar_like(*step, 1), ct_scale(*step, 1.0 / (double)*(int64_t *)total));
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static void load(ct_context *ct, const char *folder, const char *set, ct_tensor data[2]) {
    char path[4096], type[64];
    snprintf(path, sizeof path, "%s/%s-images-idx3-ubyte.gz", folder, set);
    ct_tensor x = data[0] = ct_load_idx(ct, path);
    if (ct_dtype_of(x) != CT_U8 || ct_shape(x).count != 3 || ct_dim(x, 0) < BATCH ||
        ct_dim(x, 1) != 28 || ct_dim(x, 2) != 28)
        ct_fail(ct, CT_ERROR_FILE, "%s: it holds %s, but needs u8[n,28,28] with n of %d or more",
                path, ct_type_text(x, type, sizeof type), BATCH);
    snprintf(path, sizeof path, "%s/%s-labels-idx1-ubyte.gz", folder, set);
    ct_tensor y = data[1] = ct_load_idx(ct, path);
    if (ct_dtype_of(y) != CT_U8 || ct_shape(y).count != 1 || ct_dim(y, 0) != ct_dim(x, 0) ||
        ct_item(ct_max(y, CT_ALL_AXES, false)) > 9)
        ct_fail(ct, CT_ERROR_FILE, "%s: it needs labels u8[%d], each from 0 to 9", path,
                (int)ct_dim(x, 0));
}

static void train(ct_context *ct, network *n, const ct_tensor data[2], ct_tensor key,
                  ct_precision precision) {
    int64_t count = ct_dim(data[0], 0), per_epoch = count / BATCH, steps = EPOCHS * per_epoch;
    ct_adamw_options adamw = CT_ADAMW_DEFAULTS;
    adamw.learning_rate = 3e-3;
    adamw.schedule = ct_function_new(ct, 1, decay, &steps, NULL);
    ct_trainer_options options = CT_TRAINER_DEFAULTS;
    options.precision = precision;
    ct_function step =
        ct_trainer(ct_function_new(ct, 2, loss, n, NULL), ct_adamw(ct, &adamw), &options);

    ct_tensor order = CT_NONE;
    double start = now(), recent = 0;
    for (int64_t done = 1; done <= steps && !ct_failed(ct); done++) {
        int64_t epoch = (done - 1) / per_epoch, first = (done - 1) % per_epoch * BATCH;
        if (!first) order = ct_random_permutation(ct_key_split(key, epoch), count);
        ct_scope scope = ct_scope_open(ct);
        ct_tensor rows = ct_slice(order, 0, first, first + BATCH);
        ct_tensor batch[] = {ct_take(data[0], rows, 0), ct_take(data[1], rows, 0)};
        recent += (ct_item(ct_call(step, batch, 2)) - recent) / (double)(done < 50 ? done : 50);
        ct_scope_close(scope);

        bool terminal = isatty(STDOUT_FILENO);
        if (ct_failed(ct) || (done % (terminal ? 20 : 200) && done < steps)) continue;
        double each = (now() - start) / (double)done;
        printf("epoch %d/%d  %3d%%  loss %.3f  %6.0f images/s  %3.0f s left%c", (int)epoch + 1,
               EPOCHS, (int)(100 * done / steps), recent, BATCH / each,
               each * (double)(steps - done), terminal && done < steps ? '\r' : '\n');
        fflush(stdout);
    }
    if (!ct_failed(ct)) printf("trained in %.1f s on %s\n", now() - start, ct_device_name(ct));
}

static void test(ct_context *ct, network *n, const ct_tensor data[2]) {
    ct_function score = ct_jit(ct_function_new(ct, 2, count_right, n, NULL));
    int64_t count = ct_dim(data[0], 0);
    double right = 0;
    for (int64_t first = 0; first < count; first += TEST_BATCH) {
        int64_t end = first + TEST_BATCH < count ? first + TEST_BATCH : count;
        ct_tensor batch[] = {ct_slice(data[0], 0, first, end), ct_slice(data[1], 0, first, end)};
        right += ct_item(ct_call(score, batch, 2));
    }
    if (!ct_failed(ct))
        printf("accuracy %.2f%% on %d test images\n", 100 * right / (double)count, (int)count);
}

int main(int argc, char **argv) {
    const char *folder = "/usr/share/datasets/fashion-mnist", *precision = "full";
    char **arg = argv + 1;
    for (; arg + 1 < argv + argc; arg += 2) {
        if (strcmp(arg[0], "--data") == 0)
            folder = arg[1];
        else if (strcmp(arg[0], "--precision") == 0)
            precision = arg[1];
        else
            break;
    }
    bool bf16 = strcmp(precision, "bf16") == 0;
    if (*arg || (!bf16 && strcmp(precision, "full") != 0)) {
        fprintf(stderr, "usage: %s [--data DIR] [--precision full|bf16]\n", argv[0]);
        return 2;
    }
    ct_context *ct = ct_context_new(NULL);
    ct_tensor key = ct_key(ct, 0), training_set[2], test_set[2];
    load(ct, folder, "train", training_set);
    load(ct, folder, "t10k", test_set);

    network n = {
        ct_conv_layer("conv1", ct_key_split(key, 1), 1, 16, CT_DIMS(5, 5), NULL),
        ct_conv_layer("conv2", ct_key_split(key, 2), 16, 32, CT_DIMS(3, 3), NULL),
        ct_linear_layer("hidden", ct_key_split(key, 3), 5L * 5 * 32, 128, NULL),
        ct_linear_layer("out", ct_key_split(key, 4), 128, 10, NULL),
    };
    train(ct, &n, training_set, ct_key_split(key, 5), bf16 ? CT_PRECISION_BF16 : CT_PRECISION_FULL);
    test(ct, &n, test_set);

    bool failed = ct_failed(ct);
    if (failed) fprintf(stderr, "%s\n", ct_error_message(ct));
    ct_context_free(ct);
    return failed;
}
