"""General-purpose samplers, set up for the Gibbs posterior of signed rows under N(0, I)."""

import numpy as np


def blackjax_log_z(signed, beta, particles, steps, scale, waste_free=False, reference=None):
    """Return a function from a seed to log Z, by BlackJAX's adaptive tempered SMC in float32.

    If `waste_free`, every step of each of the particles' chains becomes a particle. With a
    `reference`, a Gaussian's mean and factor, it tempers from that and not from the prior.
    """
    import blackjax
    import jax
    import jax.numpy as jnp
    from blackjax.smc import extend_params, resampling

    rows, size = jnp.asarray(signed, jnp.float32), signed.shape[1]
    walk = blackjax.mcmc.random_walk.build_additive_step()

    mean, root = reference or (np.zeros(size), np.eye(size))
    log_volume = np.linalg.slogdet(root)[1]

    def log_likelihood(u):
        if reference is None:
            return -beta * jnp.mean(rows @ u <= 0)
        w = mean + root @ u
        return log_volume + (u @ u - w @ w) / 2 - beta * jnp.mean(rows @ w <= 0)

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
            log_likelihood,
            move,
            blackjax.mcmc.random_walk.init,
            extend_params({"factor": factor}),
            resampling.systematic,
            target_ess=0.5,
            **_updates(particles, steps, waste_free),
        )
        state, info = sampler.step(key, state)
        return state, info.log_likelihood_increment

    return _tempered(stage, particles * (steps if waste_free else 1), size)


def _updates(chains, steps, waste_free):
    from blackjax.smc.waste_free import waste_free_smc

    if not waste_free:
        return {"num_mcmc_steps": steps}
    return {"num_mcmc_steps": None, "update_strategy": waste_free_smc(chains * steps, steps)}


def nested_log_z(likelihood, size, live, steps):
    """Return a function from a seed to log Z, by BlackJAX's nested slice sampling."""
    import blackjax
    import jax

    sampler = blackjax.nss(lambda w: -0.5 * w @ w, likelihood, steps, num_delete=live // 2)
    step, start = jax.jit(sampler.step), jax.jit(sampler.init)

    def run(seed):
        key, first = jax.random.split(jax.random.key(seed))
        state = start(jax.random.normal(first, (live, size)))
        while not state.integrator.logZ_live < state.integrator.logZ - 3:
            key, own = jax.random.split(key)
            state = step(own, state)[0]
        return float(np.logaddexp(state.integrator.logZ, state.integrator.logZ_live))

    return run


def counting(signed, beta):
    """Return the 0-1 log likelihood. Nested sampling needs ties broken, by under 0.01 nats."""
    import jax.numpy as jnp

    rows = jnp.asarray(signed, jnp.float32)
    return lambda w: -beta * jnp.mean(rows @ w <= 0) + 0.01 * jnp.sin(1e3 * w.sum())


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


def logistic(signed):
    """Return logistic regression's log likelihood."""
    import jax
    import jax.numpy as jnp

    rows = jnp.asarray(signed, jnp.float32)
    return lambda w: jax.nn.log_sigmoid(rows @ w).sum()


def blackjax_evidence(
    likelihood, size, particles, moves, leapfrogs, step, target_ess, waste_free=False
):
    """Return a function from a seed to a log evidence, by SMC with HMC."""
    import blackjax
    import jax
    import jax.numpy as jnp
    from blackjax.smc import extend_params, resampling

    kernel = blackjax.hmc.build_kernel()

    def move(key, state, log_density, covariance):
        return kernel(key, state, log_density, step, covariance, leapfrogs)

    @jax.jit
    def stage(key, state):
        covariance = jnp.cov(state.particles.T) + 1e-6 * jnp.eye(size)
        sampler = blackjax.adaptive_tempered_smc(
            lambda w: -0.5 * w @ w, likelihood, move, blackjax.hmc.init,
            extend_params({"covariance": covariance}), resampling.systematic,
            target_ess=target_ess, **_updates(particles, moves, waste_free),
        )  # fmt: skip
        state, info = sampler.step(key, state)
        return state, info.log_likelihood_increment

    return _tempered(stage, particles * (moves if waste_free else 1), size)


def nutpie_draws(signed, chains=4, draws=1000):
    """Return a function from a seed to (chain, draw, feature), by nutpie on a compiled density."""
    import numba

    @numba.njit(fastmath=True)
    def density(w):
        margins = signed @ w
        small = np.exp(-np.abs(margins))
        wrong = np.where(margins > 0, small, 1.0) / (1 + small)
        value = np.sum(np.minimum(margins, 0) - np.log1p(small)) - w @ w / 2
        return value, wrong @ signed - w

    return nutpie_of(density, signed.shape[1], 300, chains, draws)


def nutpie_of(density, size, tune=500, chains=4, draws=1000):
    """Do the same for any function that gives a log density and its gradient."""
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    model = from_pyfunc(
        size, lambda: density, lambda *_: lambda w: {"w": w}, [np.dtype(float)], [(size,)], ["w"]
    )
    options = {"chains": chains, "draws": draws, "tune": tune, "cores": 1, "progress_bar": False}
    return lambda seed: nutpie.sample(model, seed=seed + 1, **options).posterior["w"].values


def blackjax_draws(log_density, size, chains=4, draws=1000):
    """Do the same by BlackJAX's NUTS, after 500 draws that fit a metric: dense up to 40 numbers."""
    import blackjax
    import jax

    # One compiled loop, so that no call pays for tracing it again.
    @jax.jit
    def chain(key):
        first, second, third = jax.random.split(key, 3)
        warm_up = blackjax.window_adaptation(blackjax.nuts, log_density, size > 40)
        (state, tuned), _ = warm_up.run(second, 0.5 * jax.random.normal(first, (size,)), 500)
        step = blackjax.nuts(log_density, **tuned).step
        keys = jax.random.split(third, draws)
        return jax.lax.scan(lambda old, key: (new := step(key, old)[0], new.position), state, keys)[
            1
        ]

    return lambda seed: np.array([chain(jax.random.key(chains * seed + n)) for n in range(chains)])


def importance_evidence(signed, sample, proposals):
    """Return a function from a seed to the log evidence, by a Student fitted to some draws."""
    from scipy.special import logsumexp
    from scipy.stats import multivariate_t

    rows, size = np.ascontiguousarray(signed.T, np.float32), signed.shape[1]

    def run(seed):
        draws = sample(seed).reshape(-1, size)
        proposal = multivariate_t(draws.mean(axis=0), np.cov(draws.T), df=100, seed=seed)
        w = proposal.rvs(proposals)
        margins = w.astype(np.float32) @ rows
        likelihoods = np.sum(np.minimum(margins, 0) - np.log1p(np.exp(-np.abs(margins))), axis=1)
        priors = -np.sum(w**2, axis=1) / 2 - size / 2 * np.log(2 * np.pi)
        return logsumexp(likelihoods + priors - proposal.logpdf(w)) - np.log(proposals)

    return run


def numpyro_draws(signed, chains=4, draws=1000):
    """Return a function from a seed to (chain, draw, feature), by NUTS with 300 warm-up draws."""
    import jax
    from numpyro.infer.hmc import hmc

    size, likelihood = signed.shape[1], logistic(signed)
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
