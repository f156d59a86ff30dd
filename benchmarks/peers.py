"""General-purpose samplers, set up for the Gibbs posterior of signed rows under N(0, I)."""

import numpy as np


def blackjax_log_z(signed, beta, particles, steps, scale):
    """Return a function from a seed to log Z, by BlackJAX's adaptive tempered SMC in float32."""
    import blackjax
    import jax
    import jax.numpy as jnp
    from blackjax.smc import extend_params, resampling

    rows, size = jnp.asarray(signed, jnp.float32), signed.shape[1]
    walk = blackjax.mcmc.random_walk.build_additive_step()

    def move(key, state, log_density, factor):
        return walk(
            key, state, log_density, lambda key, _: factor @ jax.random.normal(key, (size,))
        )

    @jax.jit
    def stage(key, state):
        covariance = jnp.cov(state.particles.T) + 1e-6 * jnp.eye(size)
        factor = scale / size**0.5 * jnp.linalg.cholesky(covariance)
        sampler = blackjax.adaptive_tempered_smc(
            lambda w: -0.5 * w @ w,
            lambda w: -beta * jnp.mean(rows @ w <= 0),
            move,
            blackjax.mcmc.random_walk.init,
            extend_params({"factor": factor}),
            resampling.systematic,
            target_ess=0.5,
            num_mcmc_steps=steps,
        )
        state, info = sampler.step(key, state)
        return state, info.log_likelihood_increment

    return _tempered(stage, particles, size)


def _tempered(stage, particles, size):
    import blackjax
    import jax

    def run(seed):
        key, first = jax.random.split(jax.random.key(seed))
        state, log_z = blackjax.smc.tempered.init(jax.random.normal(first, (particles, size))), 0.0
        while state.tempering_param < 1:
            key, own = jax.random.split(key)
            state, increment = stage(own, state)
            log_z += float(increment)
        return log_z

    return run


def emcee_draws(signed, beta, seed, walkers=128, steps=8000):
    """Return (walker, draw, feature) by differential evolution, less a quarter as warm-up."""
    import emcee

    rows, size = np.ascontiguousarray(signed.T, np.float32), signed.shape[1]

    def log_density(w):
        errors = np.count_nonzero(w.astype(np.float32) @ rows <= 0, axis=1)
        return -0.5 * np.einsum("ij,ij->i", w, w) - beta / len(signed) * errors

    # A start at the least-squares fit spares it the search for the posterior.
    centre = np.linalg.solve(signed.T @ signed + 100 * np.eye(size), signed.sum(axis=0))
    noise = np.random.default_rng(seed).standard_normal((walkers, size))
    start = centre * size**0.5 / np.linalg.norm(centre) + 0.5 * noise
    moves = emcee.moves.DEMove()
    sampler = emcee.EnsembleSampler(walkers, size, log_density, moves=moves, vectorize=True)
    sampler.random_state = np.random.RandomState(seed).get_state()
    sampler.run_mcmc(start, steps // 10, thin_by=10)
    return sampler.get_chain(discard=steps // 40).swapaxes(0, 1)


def _logistic(signed):
    import jax
    import jax.numpy as jnp

    rows = jnp.asarray(signed, jnp.float32)
    return lambda w: jax.nn.log_sigmoid(rows @ w).sum()


def blackjax_evidence(signed, particles, moves, leapfrogs, step, target_ess):
    """Return a function from a seed to logistic regression's log evidence, by SMC with HMC."""
    import blackjax
    import jax
    import jax.numpy as jnp
    from blackjax.smc import extend_params, resampling

    size, likelihood, kernel = signed.shape[1], _logistic(signed), blackjax.hmc.build_kernel()

    def move(key, state, log_density, covariance):
        return kernel(key, state, log_density, step, covariance, leapfrogs)

    @jax.jit
    def stage(key, state):
        covariance = jnp.cov(state.particles.T) + 1e-6 * jnp.eye(size)
        sampler = blackjax.adaptive_tempered_smc(
            lambda w: -0.5 * w @ w, likelihood, move, blackjax.hmc.init,
            extend_params({"covariance": covariance}), resampling.systematic,
            target_ess=target_ess, num_mcmc_steps=moves,
        )  # fmt: skip
        state, info = sampler.step(key, state)
        return state, info.log_likelihood_increment

    return _tempered(stage, particles, size)


def numpyro_draws(signed, chains=4, draws=1000):
    """Return a function from a seed to (chain, draw, feature), by NUTS with 300 warm-up draws."""
    import jax
    from numpyro.infer.hmc import hmc

    size, likelihood = signed.shape[1], _logistic(signed)
    start, step = hmc(lambda w: 0.5 * w @ w - likelihood(w), algo="NUTS")

    # One compiled loop, so that no call pays for tracing it again.
    @jax.jit
    def chain(key):
        state = start(0.1 * jax.random.normal(key, (size,)), 300, rng_key=key)
        return jax.lax.scan(lambda old, _: (new := step(old), new.z), state, length=300 + draws)[1][
            300:
        ]

    return lambda seed: np.array(
        [chain(jax.random.PRNGKey(chains * seed + n)) for n in range(chains)], float
    )
