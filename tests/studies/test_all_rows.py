"""Estimates are about all the user's rows, and their numbers mean one thing."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.preprocessing import SplineTransformer

import gibbsbound as gb

rng = np.random.default_rng(0)
X = rng.normal(5, 3, size=(50, 2))
y = 10 + X[:, 0] + rng.normal(size=50)
SQUARED = {"loss": gb.Squared(), "seed": 0}
QUICK = SQUARED | {"effort": 0.05}
hasty = pytest.mark.filterwarnings("ignore::gibbsbound.ConvergenceWarning")


def joint(noise):
    """The law of y under N(0, I) on the standardised columns and target."""
    features = np.c_[np.ones(50), stats.zscore(X)] * y.std()
    return np.full(50, y.mean()), features @ features.T + noise**2 * np.eye(50)


@pytest.mark.parametrize("seed", range(3))
def test_the_evidence_is_of_every_row_whatever_the_seed(seed):
    found = gb.compare(X, y, loss=gb.Squared(), noise=1, effort=0.2, seed=seed)
    exact = stats.multivariate_normal(*joint(1)).logpdf(y)
    assert found.m == 50 and abs(found.log_evidence - exact) < 4 * found.log_evidence_se < 0.1
    assert found.evidence([1.0])["log_evidence"][0] == found.log_evidence


def test_the_bounds_beside_it_have_a_prior_that_has_not_seen_their_rows():
    found = gb.compare(X, y, noise=1, **SQUARED)
    path = found.path
    assert path.m + path.prior_rows == 50 and path.m < 50
    assert path.encoding.centers == pytest.approx(X[path.prior_indices].mean(axis=0))
    assert found.pac_bayes.bound_estimate == path.best.bound_estimate
    assert found.bayes.bound_estimate == path.at(path.m / 2).bound_estimate
    assert found.posterior().m == 50 and f"Both bounds are on {path.m} rows" in " ".join(
        str(found).split()
    )


class Wide:
    def fit(self, rows, features, loss):
        return gb.LatentPrior(
            np.zeros(features.size), np.full(features.size, 2), np.zeros(features.size)
        )


class Peeking(Wide):
    def fit(self, rows, features, loss):
        zeros = np.zeros(features.size)
        return gb.LatentPrior(zeros + 1e-3 * rows.targets.mean(), zeros + 1, zeros)


@hasty
@pytest.mark.parametrize(
    "model",
    [gb.Polynomial(2), gb.RBF(), gb.Features(SplineTransformer()), gb.Linear(prior=Wide())],
    ids=repr,
)
def test_no_part_of_a_label_free_prior_depends_on_the_seed(model):
    first, second = (gb.sample(X, y, model, beta=25, **QUICK | {"seed": seed}) for seed in (0, 1))
    assert first.m == second.m == 50 and first.features_of(X).equals(second.features_of(X))


@hasty
@pytest.mark.parametrize(
    "model",
    [
        gb.Linear(prior=gb.Learned()),
        gb.Linear(prior=Peeking()),
        gb.Features(SelectKBest(f_regression, k=1)),
    ],
    ids=repr,
)
def test_labels_that_shaped_the_prior_never_count_again(model):
    found = gb.compare(X, y, model, noise=1, **QUICK)
    assert found.m < 50 and f"evidence is of those {found.m} rows alone" in " ".join(
        str(found).split()
    )
    with pytest.warns(UserWarning, match="Only .* are scored"):
        assert found.posterior().loo(X, y).n_data_points == found.m


def pointwise(scores):
    return np.asarray(scores.elpd_i if hasattr(scores, "elpd_i") else scores.loo_i)


@hasty
def test_leave_one_out_scores_every_row_in_its_order():
    import arviz as az

    mean, covariance = joint(1)
    precision = np.linalg.inv(covariance)
    variances = 1 / np.diag(precision)
    exact = stats.norm.logpdf(precision @ (y - mean) * variances, 0, np.sqrt(variances))
    scores = {
        seed: gb.sample(X, y, beta=25, loss=gb.Squared(), seed=seed).loo(X, y) for seed in range(8)
    }
    each = np.array(list(map(pointwise, scores.values())))
    errors = each.std(axis=0, ddof=1).max() / np.sqrt(8)  # of the noisiest row
    assert (
        np.abs(each.mean(axis=0) - exact).max()
        < 4 * errors
        < 0.2
        < np.abs(exact - exact[::-1]).mean()
    )
    assert az.compare({seed: scores[seed] for seed in (0, 1)})["dse"].max() < 0.3
    swept = gb.sweep(X, y, beta_max=19, **SQUARED).posterior(19).loo(X, y)
    assert np.corrcoef(pointwise(swept), exact)[0, 1] > 0.9


@hasty
def test_leave_one_out_is_on_arviz_s_terms():
    import arviz as az

    posterior = gb.sample(X, y, beta=25, draws=100, **SQUARED)
    assert posterior.loo(X, y).good_k == az.loo(posterior.to_arviz()).good_k < 0.7
    key = "stats.ic_scale"
    with az.rc_context({key: "deviance"} if key in az.rcParams else {}):
        assert posterior.loo(X, y).scale == "log"


@hasty
def test_reordered_rows_are_refused(tmp_path):
    path = gb.sweep(X, y > 15, beta_max=5, seed=0, effort=0.05)
    path.save(tmp_path / "path.nc")
    order = np.arange(50)
    order[[path.prior_indices[0], 1]] = 1, path.prior_indices[0]
    for own in path, gb.load(tmp_path / "path.nc"):
        assert len(own.predictive(X.astype("f4"), y > 15, [0.01])) == 1
        with pytest.raises(ValueError, match="reordered"):
            own.predictive(X[order], y[order] > 15, [0.01])


@hasty
@pytest.mark.filterwarnings("ignore:These rows are unlike")
@pytest.mark.parametrize("method", ["tempering", "annealing"])
def test_a_held_out_error_is_unclipped_unless_it_is_named_so(method):
    test = X + 30, y + 60
    path = gb.sweep(X, y, beta_max=25, test=test, method=method, **SQUARED)
    point, posterior = path.at(25), path.posterior(25)
    errors = (
        posterior.features_of(test[0]).to_numpy() @ posterior.coefficients.values.reshape(-1, 3).T
    )
    predicted = y[path.prior_indices].mean() + y[path.prior_indices].std() * errors
    each = ((predicted - test[1][:, None]) ** 2).mean(axis=0)
    slack = 4 * each.std() / np.sqrt(200)  # there are more effective draws than that
    assert abs(point.test_error - each.mean()) < slack
    assert abs(path.predictive(X, y, [25], test=test)["test_error"][0] - each.mean()) < slack
    assert point.clipped_test_error < point.test_error / 100 and "clipped held-out" in str(path)


def test_the_evidence_of_huge_counts_has_an_honest_error():
    x = np.random.default_rng(3).normal(size=60)
    counts = np.random.default_rng(4).poisson(3e8 * np.exp(0.2 * x))
    A, w = np.c_[np.ones(60), x], np.array([np.log(3e8), 0.2])
    for _ in range(9):  # Laplace's formula is exact to about 1e-9 here
        hessian = (A.T * np.exp(A @ w)) @ A + np.eye(2) / 400
        w += np.linalg.solve(hessian, A.T @ (counts - np.exp(A @ w)) - w / 400)
    exact = np.sum(counts * (A @ w) - np.exp(A @ w) - gammaln(counts + 1))
    exact += stats.norm.logpdf(w, 0, 20).sum() - np.linalg.slogdet(hessian / (2 * np.pi))[1] / 2
    model = gb.Linear(standardize=False, prior=gb.Gaussian(0, 400))
    found = gb.compare(x[:, None], counts, model, loss=gb.Poisson(), seed=0)
    assert abs(found.log_evidence - exact) < 3 * found.log_evidence_se < 1


@hasty
def test_endless_requests_are_refused_at_once():
    path = gb.sweep(X, y > 15, beta_max=5, seed=0, effort=0.05)
    betas = np.linspace(0, 5, 10**6)
    for call in (
        lambda: path.posterior(1, draws=10**9),
        lambda: gb.sample(X, y > 15, beta=1, draws=10**9),
        lambda: gb.sample(X, y > 15, beta=1, chains=10**6, draws=1),
        lambda: path.table(betas),
        lambda: path.class_masses(betas),
        lambda: path.predictive(X, y > 15, betas),
    ):
        with pytest.raises(ValueError, match=r"over the limit|at most"):
            call()


@pytest.mark.filterwarnings("ignore::gibbsbound.DataWarning")
def test_a_certified_path_at_bayes_and_under_balanced():
    options = {"method": "annealing", "beta_max": 50, "seed": 0, "effort": 0.05}
    logistic = gb.sweep(X, y > 17, loss=gb.Logistic(), **options)
    assert logistic.certificate("bayes").beta == logistic.m
    balanced = gb.sweep(X, y > 17, loss=gb.Balanced(), **options)
    assert balanced.verify(X, y > 17) and balanced.certificate(9).verify(X, y > 17)
    with pytest.raises(ValueError, match="beta='bayes' is for a loss such as Logistic"):
        balanced.certificate("bayes")
