/* Recovers the rates of the Lotka-Volterra equations from observations, by differentiating through
 * an adaptive Runge-Kutta solver, whose number of steps depends on those rates.
 *
 *     prey'      = birth * prey - predation * prey * predators
 *     predators' = growth * prey * predators - death * predators */
#include <cotan/cotan.h>
#include <stdio.h>

enum { BIRTH, PREDATION, GROWTH, DEATH, RATES };
enum { PREY, PREDATORS, SPECIES };
enum { OBSERVATIONS = 8, ITERATIONS = 5 };

/* The populations at equal intervals after the start, for the rates 1.5, 1, 0.8 and 3. */
static const double start[SPECIES] = {2, 1}, interval = 0.5;
static const double observed[OBSERVATIONS][SPECIES] = {
    {2.912702, 0.579654}, {4.696622, 0.575801}, {6.576512, 1.279114}, {4.571658, 3.138457},
    {2.153126, 2.431714}, {1.910111, 1.171923}, {2.638730, 0.631877}, {4.232400, 0.540751},
};

/* The largest error that one step of the solver may make. */
static const double tolerance = 1e-6;

/* The solver's state is a tuple: the populations, the time left, and the next step's size. */
enum { Y, LEFT, STEP, FIELDS };

static ct_tensor item(ct_tensor x, int64_t index) { return ct_slice(x, 0, index, index + 1); }

static ct_tensor slope(ct_tensor rates, ct_tensor y) {
    ct_tensor per_head[] = {
        ct_sub(item(rates, BIRTH), ct_mul(item(rates, PREDATION), item(y, PREDATORS))),
        ct_sub(ct_mul(item(rates, GROWTH), item(y, PREY)), item(rates, DEATH)),
    };
    return ct_mul(y, ct_concat(per_head, SPECIES, 0));
}

/* One Bogacki-Shampine step, of third order. Its error is estimated by one of second order. */
static ct_tensor runge_kutta(ct_tensor rates, ct_tensor y, ct_tensor h, ct_tensor *error) {
    ct_tensor k1 = ct_mul(h, slope(rates, y));
    ct_tensor k2 = ct_mul(h, slope(rates, ct_add(y, ct_scale(k1, 1.0 / 2))));
    ct_tensor k3 = ct_mul(h, slope(rates, ct_add(y, ct_scale(k2, 3.0 / 4))));
    ct_tensor third =
        ct_add(ct_add(ct_scale(k1, 2.0 / 9), ct_scale(k2, 1.0 / 3)), ct_scale(k3, 4.0 / 9));
    ct_tensor next = ct_add(y, third);
    ct_tensor k4 = ct_mul(h, slope(rates, next));
    ct_tensor second = ct_add(ct_add(ct_scale(k1, 7.0 / 24), ct_scale(k2, 1.0 / 4)),
                              ct_add(ct_scale(k3, 1.0 / 3), ct_scale(k4, 1.0 / 8)));
    *error = ct_max(ct_abs(ct_sub(third, second)), CT_ALL_AXES, false);
    return next;
}

/* The error goes as the cube of the step; aim a little below the tolerance. The size of a step is
 * the solver's choice and no part of the solution, so it gets no gradient. */
static ct_tensor resize(ct_tensor h, ct_tensor error) {
    ct_tensor factor = ct_pow(ct_scale(error, 1.5 / tolerance), ct_scalar_like(h, -1.0 / 3));
    return ct_stop_gradient(ct_mul(h, ct_minimum(factor, ct_scalar_like(h, 5))));
}

/* The branches for a step. Each gets the pair of the states before and after it. */
static ct_value reject(const ct_value *states, void *user) {
    (void)user;
    return ct_at(*states, 0);
}

static ct_value accept(const ct_value *states, void *user) {
    (void)user;
    return ct_at(*states, 1);
}

static ct_value try_step(const ct_value *state, void *rates) {
    ct_context *ct = state->context;
    ct_tensor y = ct_at(*state, Y), left = ct_at(*state, LEFT), error;
    ct_tensor h = ct_minimum(ct_at(*state, STEP), left);
    ct_tensor next = runge_kutta(*(ct_tensor *)rates, y, h, &error);
    ct_tensor next_h = resize(h, error);
    ct_value before = ct_tuple(ct, (ct_value[]){y, left, next_h}, FIELDS);
    ct_value after = ct_tuple(ct, (ct_value[]){next, ct_sub(left, h), next_h}, FIELDS);
    return ct_if(ct_less(error, ct_scalar_like(error, tolerance)),
                 ct_function_new(ct, 1, accept, NULL, NULL),
                 ct_function_new(ct, 1, reject, NULL, NULL), ct_pair(before, after));
}

static ct_value unfinished(const ct_value *state, void *user) {
    (void)user;
    ct_tensor left = ct_at(*state, LEFT);
    return ct_greater(left, ct_zeros_like(left));
}

/* populations, next observation -> populations at its time, their distance from it */
static ct_value advance(const ct_value *args, void *rates) {
    ct_context *ct = args[0].context;
    ct_tensor time = ct_scalar(ct, CT_F64, interval);
    ct_value last = ct_while(ct_function_new(ct, 1, unfinished, NULL, NULL),
                             ct_function_new(ct, 1, try_step, rates, NULL),
                             ct_tuple(ct, (ct_value[]){args[0], time, time}, FIELDS), NULL);
    return ct_pair(ct_at(last, Y), ct_sub(ct_at(last, Y), args[1]));
}

static ct_value residuals(const ct_value *args, void *user) {
    (void)user;
    ct_tensor rates = args[0];
    ct_context *ct = rates.context;
    ct_value scanned =
        ct_scan(ct_function_new(ct, 2, advance, &rates, NULL),
                ct_tensor_new(ct, CT_F64, CT_DIMS(SPECIES), start),
                ct_tensor_new(ct, CT_F64, CT_DIMS(OBSERVATIONS, SPECIES), observed), NULL);
    return ct_reshape(ct_at(scanned, 1), CT_DIMS(-1));
}

/* rates -> better rates, by least squares on the linearised residuals */
static ct_value gauss_newton(const ct_value *rates, void *user) {
    ct_function f = ct_function_new(rates->context, 1, residuals, user, NULL);
    ct_tensor j = ct_call1(ct_jacobian(f, NULL), *rates);
    ct_tensor normal = ct_matmul(ct_transpose(j, CT_DIMS(1, 0)), j);
    return ct_sub(*rates, ct_solve(normal, ct_matmul(ct_call1(f, *rates), j), NULL));
}

int main(void) {
    /* A bad guess can make the populations blow up, and the solver stall. Fail early then. */
    ct_context_options options = CT_CONTEXT_DEFAULTS;
    options.max_iterations = 100000;
    ct_context *ct = ct_context_new(&options);
    ct_function improve = ct_jit(ct_function_new(ct, 1, gauss_newton, NULL, NULL));
    ct_tensor rates = ct_tensor_new(ct, CT_F64, CT_DIMS(RATES), (double[]){1, 0.7, 1, 2.5});
    for (int i = 1; i <= ITERATIONS; i++) {
        rates = ct_call1(improve, rates);
        double r[RATES];
        if (!ct_copy_to(rates, r, sizeof r)) break;
        printf("%d: birth %.4f, predation %.4f, growth %.4f, death %.4f\n", i, r[BIRTH],
               r[PREDATION], r[GROWTH], r[DEATH]);
    }

    bool failed = ct_failed(ct);
    if (failed) fprintf(stderr, "%s\n", ct_error_message(ct));
    ct_context_free(ct);
    return failed;
}
