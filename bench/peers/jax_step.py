"""Time a workload's training step in JAX, and print one line of JSON.

The whole step is under one jit, and its state is donated, so that it is updated in place.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from bench.peers import timing
from bench.peers.jax_models import WORKLOADS, Tree, Workload
from bench.peers.timing import BETA1, BETA2, EPSILON, LEARNING_RATE, WEIGHT_DECAY


def adamw(state: Tree, gradients: Tree) -> Tree:
    parameters, firsts, seconds, count = state
    count += 1
    firsts = jax.tree.map(lambda m, g: BETA1 * m + (1 - BETA1) * g, firsts, gradients)
    seconds = jax.tree.map(lambda v, g: BETA2 * v + (1 - BETA2) * g * g, seconds, gradients)
    step_size, scale = LEARNING_RATE / (1 - BETA1**count), jax.lax.rsqrt(1 - BETA2**count)

    def update(p: Array, m: Array, v: Array) -> Array:
        decayed = p * (1 - LEARNING_RATE * WEIGHT_DECAY)
        return decayed - step_size * m / (jnp.sqrt(v) * scale + EPSILON)

    return jax.tree.map(update, parameters, firsts, seconds), firsts, seconds, count


def flattened(w: Workload) -> Workload:
    """With all the parameters in one vector, which saves overhead but costs copies."""
    vector, unravel = ravel_pytree(w.parameters)
    for leaf in jax.tree.leaves(w.parameters):
        leaf.delete()
    return Workload(vector, w.inputs, w.targets, lambda p, x, y: w.loss(unravel(p), x, y))


def make_step(w: Workload) -> timing.Step:
    def train(state: Tree, inputs: Array, targets: Array | None) -> tuple[Tree, Array]:
        loss, gradients = jax.value_and_grad(w.loss)(state[0], inputs, targets)
        return adamw(state, gradients), loss

    compiled = jax.jit(train, donate_argnums=0)
    firsts, seconds = (jax.tree.map(jnp.zeros_like, w.parameters) for _ in range(2))
    state = (w.parameters, firsts, seconds, jnp.zeros(()))

    def step() -> None:
        nonlocal state
        state, loss = compiled(state, w.inputs, w.targets)
        loss.block_until_ready()

    return step


def main() -> None:
    parser = timing.make_parser(__doc__)
    parser.add_argument("--flat", action="store_true", help="keep the parameters in one vector")
    parser.add_argument("--cuda", action="store_true", help="run on the GPU, without TF32")
    args = parser.parse_args()
    jax.config.update("jax_platforms", "cuda" if args.cuda else "cpu")
    if args.cuda:
        jax.config.update("jax_default_matmul_precision", "highest")
    jax.config.update("jax_enable_x64", args.f64)
    w = WORKLOADS[args.workload]()
    step = make_step(flattened(w) if args.flat else w)
    timing.measure(args.workload, jax.__version__, step, args.seconds)


if __name__ == "__main__":
    main()
