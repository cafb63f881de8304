/* Solves Burgers' equation with a physics-informed network: burgers [STEPS]
 *
 *     u_t + u u_x = viscosity u_xx    for -1 < x < 1 and 0 < t < 1
 *     u(x, 0) = -sin(pi x)            u(-1, t) = u(1, t) = 0
 *
 * The network sees no solution. Its loss is how far it is from meeting these equations at random
 * points, so training takes the gradient of a second derivative. */
#include <cotan/cotan.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SPACE, TIME };
enum { LAYERS = 4, WIDTH = 24, POINTS = 128, GRID = 41 };

static const double pi = 3.14159265358979323846, viscosity = 0.05;

static ct_tensor join(ct_tensor x, ct_tensor t) { return ct_concat((ct_tensor[]){x, t}, 2, 1); }
static ct_tensor column(ct_tensor x, int64_t index) { return ct_slice(x, 1, index, index + 1); }
static ct_tensor mean_square(ct_tensor x) { return ct_mean(ct_square(x), CT_ALL_AXES, false); }

/* u [n, 1] at points [n, 2] */
static ct_tensor network(const ct_function *layers, ct_tensor points) {
    ct_tensor x = ct_call1(layers[0], points);
    for (int i = 1; i < LAYERS; i++) x = ct_call1(layers[i], ct_tanh(x));
    return x;
}

/* Each row depends on its own point alone, so the gradient of a sum over the rows holds every
 * row's derivatives. */
static ct_tensor derivatives(ct_callback sum, void *layers, ct_tensor points) {
    return ct_call1(ct_grad(ct_function_new(points.context, 1, sum, layers, NULL), NULL), points);
}

static ct_value sum_of_u(const ct_value *points, void *layers) {
    return ct_sum(network(layers, *points), CT_ALL_AXES, false);
}

static ct_value sum_of_u_x(const ct_value *points, void *layers) {
    return ct_sum(column(derivatives(sum_of_u, layers, *points), SPACE), CT_ALL_AXES, false);
}

static ct_tensor residual(void *layers, ct_tensor points) {
    ct_tensor u = network(layers, points), du = derivatives(sum_of_u, layers, points);
    ct_tensor u_xx = column(derivatives(sum_of_u_x, layers, points), SPACE);
    ct_tensor transport = ct_add(column(du, TIME), ct_mul(u, column(du, SPACE)));
    return ct_sub(transport, ct_scale(u_xx, viscosity));
}

/* The key is an argument, so that each step draws new points. */
static ct_value loss(const ct_value *key, void *layers) {
    ct_tensor uniform = ct_random_uniform(*key, CT_F32, CT_DIMS(POINTS, 2));
    ct_tensor x = ct_sub(ct_scale(column(uniform, SPACE), 2), ct_scalar_like(uniform, 1));
    ct_tensor t = column(uniform, TIME);
    ct_tensor initial = ct_add(network(layers, join(x, ct_zeros_like(t))), ct_sin(ct_scale(x, pi)));
    ct_tensor boundary = network(layers, join(ct_sign(x), t));
    /* Without more weight on the conditions, u = 0 is a tempting answer. */
    ct_tensor conditions = ct_scale(ct_add(mean_square(initial), mean_square(boundary)), 5);
    return ct_add(mean_square(residual(layers, join(x, t))), conditions);
}

/* The learning rate falls in a straight line to 0. */
static ct_value decay(const ct_value *step, void *total) {
    return ct_sub(ct_scalar_like(*step, 1), ct_scale(*step, 1.0 / (double)*(long *)total));
}

static void train(ct_context *ct, ct_function *layers, ct_tensor key, long steps) {
    ct_adamw_options adamw = CT_ADAMW_DEFAULTS;
    adamw.learning_rate = 2e-2;
    adamw.beta2 = 0.99;
    adamw.schedule = ct_function_new(ct, 1, decay, &steps, NULL);
    ct_function step =
        ct_trainer(ct_function_new(ct, 1, loss, layers, NULL), ct_adamw(ct, &adamw), NULL);
    for (long done = 1; done <= steps && !ct_failed(ct); done++) {
        ct_scope scope = ct_scope_open(ct);
        double value = ct_item(ct_call1(step, ct_key_split(key, done)));
        ct_scope_close(scope);
        if (done % 500 == 0 && !ct_failed(ct)) printf("step %5ld  loss %.1e\n", done, value);
    }
}

/* The Cole-Hopf transform turns the equation into the heat equation. The solution is then a
 * weighted mean of the initial values around x, which this takes by the trapezoidal rule. */
static double exact(double x, double t) {
    double sum = 0, weights = 0;
    for (int i = -120; i <= 120; i++) {
        double z = i / 20.0, y = x - z * sqrt(4 * viscosity * t);
        double weight = exp(-z * z - cos(pi * y) / (2 * pi * viscosity));
        sum -= weight * sin(pi * y);
        weights += weight;
    }
    return sum / weights;
}

/* In the L2 norm, on a grid over the whole domain. */
static double relative_error(ct_context *ct, const ct_function *layers) {
    float points[GRID][GRID][2], solution[GRID][GRID];
    for (int i = 0; i < GRID; i++) {
        for (int j = 0; j < GRID; j++) {
            double x = 2.0 * i / (GRID - 1) - 1, t = (double)j / (GRID - 1);
            points[i][j][SPACE] = (float)x;
            points[i][j][TIME] = (float)t;
            solution[i][j] = (float)exact(x, t);
        }
    }
    ct_tensor u = network(layers, ct_tensor_new(ct, CT_F32, CT_DIMS(GRID, GRID, 2), points));
    ct_tensor truth = ct_tensor_new(ct, CT_F32, CT_DIMS(GRID, GRID, 1), solution);
    return sqrt(ct_item(ct_div(mean_square(ct_sub(u, truth)), mean_square(truth))));
}

int main(int argc, char **argv) {
    char *end = NULL;
    long steps = argc > 1 ? strtol(argv[1], &end, 10) : 4000;
    if (argc > 2 || steps < 1 || (end && *end)) {
        fprintf(stderr, "usage: %s [STEPS]\n", argv[0]);
        return 2;
    }
    ct_context *ct = ct_context_new(NULL);
    ct_tensor key = ct_key(ct, 0);
    ct_function layers[LAYERS] = {
        ct_linear_layer("in", ct_key_split(key, 1), 2, WIDTH, NULL),
        ct_linear_layer("hidden1", ct_key_split(key, 2), WIDTH, WIDTH, NULL),
        ct_linear_layer("hidden2", ct_key_split(key, 3), WIDTH, WIDTH, NULL),
        ct_linear_layer("out", ct_key_split(key, 4), WIDTH, 1, NULL),
    };
    train(ct, layers, ct_key_split(key, 5), steps);
    double error = relative_error(ct, layers);

    bool failed = ct_failed(ct);
    if (failed)
        fprintf(stderr, "%s\n", ct_error_message(ct));
    else
        printf("error against the exact solution: %.2f%%\n", 100 * error);
    ct_context_free(ct);
    return failed;
}
