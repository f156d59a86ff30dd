"""Several candidates, several looks, a subgroup that is no input, and the page that is signed."""

import datetime
import html
import json
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from printed import words
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix

import gibbsbound as gb
from gibbsbound.bounds.looks import mixture_bound
from gibbsbound.claims import AUC, Coverage, ErrorBy, Precision

QUICK = {"predictor": "single", "effort": 0.02, "seed": 0}
CLAIMS = [Precision("sick"), AUC(), ErrorBy("sex"), Coverage(0.8)]


def patients(rows, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"dose": rng.normal(size=rows), "sex": rng.choice(["f", "m"], rows)})
    y = np.where(X["dose"] + noise * rng.normal(size=rows) > 0.4, "sick", "well")
    return X.assign(answer=np.where(X["dose"] > 0.4, "sick", "well")), y


def above(threshold):
    return lambda X: np.where(X["dose"] > threshold, "sick", "well")


@pytest.mark.parametrize("anytime", [False, True])
def test_a_list_pays_for_its_choice_in_every_claim(anytime, tmp_path):
    X, y = patients(500)
    models, options = [above(-1), above(0.4), above(2), "answer"], {"anytime": anytime}
    best = gb.certify_fitted(models, X, y, claims=CLAIMS, loss=gb.Balanced(), **options)
    alone = gb.certify_fitted(
        models[1], X, y, claims=CLAIMS, loss=gb.Balanced(), delta=0.05 / 4, **options
    )
    assert (best.chosen, best.candidates, best.delta) == (1, 4, 0.05)
    assert (best.class_bounds, best.proven) == (alone.class_bounds, alone.proven)
    assert "best of 4 candidates" in words(best) and "With 95% confidence" in words(best)
    assert best.verify(X, y) and not replace(best, candidates=1).verify(X, y)
    with pytest.warns(UserWarning, match="not saved"):
        best.save(tmp_path / "model.nc")
    assert gb.load(tmp_path / "model.nc", function=models[:3]).verify(X, y)


def flips(rows, columns, seed):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.5
    return pd.DataFrame(y[:, None] ^ (rng.random((rows, columns)) < 0.2)).add_prefix("model "), y


def test_the_best_of_many_fails_no_more_than_delta_unless_it_is_picked_by_hand():
    samples, delta, paid, unpaid = 60, 0.2, 0, 0
    for seed in range(samples):
        X, y = flips(200, 6, seed)
        best = gb.certify_fitted(list(X), X, y, delta=delta)
        assert best.chosen == X.ne(y, axis=0).sum().argmin()
        paid += best.bound < 0.2
        unpaid += gb.certify_fitted(X.columns[best.chosen], X, y, delta=delta).bound < 0.2
    assert paid <= stats.binom.isf(1e-3, samples, delta) < unpaid


def test_stopping_when_the_bound_will_do_needs_anytime():
    samples, delta, false = 60, 0.2, {True: 0, False: 0}
    for seed in range(samples):
        X, y = flips(2**12, 1, seed)
        for anytime in false:
            look = partial(gb.certify_fitted, "model 0", delta=delta, anytime=anytime)
            false[anytime] += any(look(X[:n], y[:n]).bound < 0.2 for n in 2 ** np.arange(4, 13))
    assert false[True] <= stats.binom.isf(1e-3, samples, delta) < false[False]


@pytest.mark.parametrize("size", [1, 3])
def test_each_claim_at_any_time_against_a_count_by_hand(size):
    X, y = patients(600)
    groups, claims = np.arange(600) // size, CLAIMS if size == 1 else CLAIMS[::2]
    options = {"claims": claims, "groups": groups if size > 1 else None, "anytime": True}
    made = gb.certify_fitted("answer", X, y, scores={"sick": "dose"}, **options)
    wrong, share = X["answer"] != y, 0.025 / len(claims)

    def bound(among, delta):
        means = wrong[among].groupby(groups[among]).mean()
        return pytest.approx(mixture_bound(means.sum(), len(means), delta))

    assert made.bound == bound(groups >= 0, 0.025) and made.bound_name == "mixture"
    assert 1 - made.claims[CLAIMS[0]] == bound(X["answer"] == "sick", share)
    assert made.claims[CLAIMS[2]]["f"] == bound(X["sex"] == "f", share / 6)
    assert made.verify(X, y, groups=options["groups"]) and "any number of looks" in words(made)
    if size == 1:
        once = gb.certify_fitted(
            "answer", X, y, scores={"sick": "dose"}, claims=claims, delta=0.05 / 600 / 601
        )
        assert made.claims[AUC()] == pytest.approx(once.claims[AUC()])
        assert "for one look" in words(once) and "for one look" in once.single.guarantee()
        missed = np.sum(~made.single.predict_set(X)[np.arange(600), (y == "well") * 1])
        assert mixture_bound(missed, 600, share) < 0.2


@pytest.mark.parametrize(
    "study",
    [
        partial(gb.certify, **QUICK),
        partial(gb.sweep, method="annealing", effort=0.02, seed=0),
        partial(gb.srm, classes=gb.Rules(terms=1), seed=0),
        partial(gb.baselines.gaussian_posterior, seed=0),
        partial(gb.baselines.holdout, estimator=LogisticRegression(), seed=0),
    ],
    ids=lambda study: study.func.__name__,
)
def test_every_other_proof_says_that_it_is_for_one_look(study):
    X, y = patients(200)
    assert words(study(X[["dose"]], y)).count("for one look") == 1


def test_a_floor_at_any_time_keeps_its_three_events_apart():
    X, y = patients(900)
    options = {"scores": {"sick": "dose"}, "loss": gb.Balanced(miss_at_most={"sick": 0.1})}
    early, late = (
        gb.certify_fitted("answer", X[:n], y[:n], anytime=True, **options) for n in (60, 900)
    )
    missed = (X["answer"] != y)[:60][y[:60] == "sick"]
    assert early.class_bounds["sick"] == pytest.approx(
        mixture_bound(missed.sum(), len(missed), 0.0025)
    )
    wrong = late.single.predict(X) != y
    missed, alarms = wrong[y == "sick"], wrong[y == "well"]
    bounds = [mixture_bound(missed.sum() + more, len(missed), 0.0375) for more in (0, 1)]
    assert late.reached and bounds[0] < 0.1 <= bounds[1]
    by_hand = gb.bounds.test_set(int(alarms.sum()), len(alarms), 0.01 / 900 / 901)
    assert late.class_bounds["well"] == pytest.approx(by_hand)


def test_a_regression_keeps_its_bets_from_look_to_look():
    X, _ = patients(2000)
    y = X["dose"] + np.random.default_rng(1).normal(size=2000)
    look = partial(gb.certify_fitted, "dose", loss=gb.Squared((-5, 5)))
    assert (
        look(X[:50], y[:50], anytime=True).statement.etas == look(X, y, anytime=True).statement.etas
    )
    assert look(X[:50], y[:50]).statement.etas != look(X, y).statement.etas


@pytest.mark.parametrize("study", ["a run", "groups", "probabilities", "a range from prior rows"])
def test_whatever_is_fitted_again_pays_for_each_size(study):
    X, y = patients(300)
    X, groups = X[["dose", "sex"]], np.arange(300) // 2 if study == "groups" else None
    certify = partial(gb.certify, claims=CLAIMS[::2], groups=groups, **QUICK)
    if study == "probabilities":
        certify = partial(gb.certify, loss=gb.Logistic(), effort=0.02, seed=0)
    elif study == "a range from prior rows":
        certify, y = (
            partial(gb.certify_fitted, "dose", loss=gb.Absolute()),
            X["dose"].round().values,
        )
    units = 300 if groups is None else 150
    made, once = certify(X, y, anytime=True), certify(X, y, delta=0.05 / units / (units + 1))
    assert made.delta == 0.05 and made.verify(X, y, groups=groups)
    assert not replace(made, anytime=False).verify(X, y, groups=groups)
    for ours, theirs in zip(made.statements, once.statements, strict=True):
        assert [f.claimed for f in ours.findings] == pytest.approx(
            [f.claimed for f in theirs.findings]
        )


def test_a_bound_that_falls_short_says_what_more_rows_could_do():
    X, y = patients(60, noise=1.2)
    made = gb.certify_fitted("answer", X, y, delta=0.001)
    needed = gb.bounds.rows_needed(made.empirical_risk, made.baseline, 0.001)
    assert made.bound > made.baseline and f"{needed:,} rows would be enough" in words(made)
    assert "unlikely to be enough" in words(gb.certify_fitted(above(9), X, y))

    X, y = patients(300)
    loss = gb.Balanced(miss_at_most={"sick": 0.25, "well": 0.25})
    made = gb.certify(X[["dose"]], y, loss=loss, **QUICK)
    advice = re.findall(r"roughly ([\d,]+) rows of '(\w+)'", words(made))
    assert advice and [c for _, c in advice] == [
        c for c, b in made.class_bounds.items() if b > 0.25
    ]
    for count, label in advice:
        rows, share = int(count.replace(",", "")), made.statement.parts[0].delta
        bounds = gb.bounds.maurer(made.class_errors[label], made.kl, [rows // 2, rows], share)
        assert bounds[1] <= 0.25 < bounds[0]


def test_a_subgroup_is_audited_without_being_an_input(command, tmp_path):
    X, y = patients(400)
    X, claims = X[["sex", "dose"]], [ErrorBy("sex"), ErrorBy("sex", as_input=False)]
    made, blind = gb.certify(X, y, claims=claims, **QUICK), X[["dose"]]
    assert made.particles.shape == (1, 2) and list(made.claims[claims[0]]) == ["f", "m"]
    assert np.array_equal(made.single.predict(blind), made.single.predict(X.assign(sex="x")))
    assert made.verify(X, y) and made.check(*patients(400, 1))
    assert gb.GibbsClassifier(claims=claims, **QUICK).fit(X, y).bound_ == made.bound
    peeking = lambda X: above(0.4 + 9 * ("sex" in X))(X)  # noqa: E731
    assert gb.certify_fitted(peeking, X, y, claims=claims).empirical_risk < 0.2

    X.assign(y=y).to_csv(table := tmp_path / "table.csv", index=False)
    flags = "--drop=sex", "--claim=error-by=Sex", "--effort=0.02", "--seed=0", "--json"
    facts = json.loads(command("certify", table, *flags, "--save", tmp_path / "model.nc")[1])
    assert facts["claims"][0]["bounds"] == pytest.approx(made.claims[claims[0]])
    assert command("verify", tmp_path / "model.nc", table)[0] == 0
    blind.to_csv(table, index=False)
    assert command("predict", tmp_path / "model.nc", table)[0] == 0


@pytest.mark.parametrize("subject", ["column", "function", "certify"])
def test_the_digest_of_the_rows_covers_a_subgroup_that_is_no_input(subject):
    (X, y), claims = patients(200, noise=0.3), [ErrorBy("sex", as_input=False)]
    prove = {
        "column": lambda X: gb.certify_fitted("answer", X, y, claims=[ErrorBy("sex")]),
        "function": lambda X: gb.certify_fitted(above(0.4), X, y, claims=claims),
        "certify": lambda X: gb.certify(X[["dose", "sex"]], y, claims=claims, **QUICK),
    }[subject]
    made, altered = prove(X), X.copy()
    # Two rows that are labelled rightly change subgroups, which moves no bound.
    sure = X.drop(made.prior_indices).query("dose > 1.5").drop_duplicates("sex")
    altered.loc[sure.index, "sex"] = sure["sex"].to_numpy()[::-1]
    again = prove(altered)
    assert again.claims == made.claims and again.fingerprint != made.fingerprint
    assert made.verify(X, y) and made.verify(X.assign(sex=X["sex"].str.upper()), y)
    checks = made.verify(altered, y).checks
    assert [name for name in checks if not checks[name]] == ["these are the training rows"]


def test_a_column_that_cannot_be_withheld_is_refused():
    X, y = patients(100)
    X = X[["dose"]].assign(sex=X["sex"] == "f")
    with pytest.raises(ValueError, match="was fitted to 'sex'"):
        gb.certify_fitted(
            LogisticRegression().fit(X, y), X, y, claims=[ErrorBy("sex", as_input=False)]
        )
    with pytest.raises(ValueError, match="named columns"):
        gb.certify(X.to_numpy(float), y, claims=[ErrorBy(1, as_input=False)], **QUICK)


def page_of(path):
    """The page's text, with a bar between cells."""
    body = path.read_text("utf-8").split("<body>")[1]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", re.sub("</t[dh]>", "|", body))).split())


def test_the_report_leads_with_the_claims_and_says_each_once(command, tmp_path):
    (X, y), model, page = patients(500), tmp_path / "model.nc", tmp_path / "page.html"
    made = gb.certify(X[["dose", "sex"]], y, loss=gb.Balanced(), claims=CLAIMS, **QUICK)
    made.save(model)
    days = {datetime.date.today()}
    wording = "--title=<script>Triage</script>", "--intended-use={{ 7 * 7 }} & adults"
    assert command("report", model, "--out", page, *wording)[0] == 0
    text, days = page_of(page), days | {datetime.date.today()}
    assert "<script" not in page.read_text("utf-8") and text.startswith("<script>Triage</script>")
    assert any(day.isoformat() in text for day in days) and "single" not in text
    sensitivity, specificity = (np.floor(1e4 * (1 - b)) / 1e4 for b in made.class_bounds.values())
    rows = np.delete(np.arange(500), made.prior_indices)
    counts = confusion_matrix(y[rows], made.single.predict(X)[rows])
    in_order = [
        "{{ 7 * 7 }} & adults",
        f"sensitivity ('sick')| at least {sensitivity:.4f}",
        f"specificity ('well')| at least {specificity:.4f}",
        f"{np.floor(1e4 * made.claims[AUC()]) / 1e4:.4f}",
        "independent draws",
        "for one look",
        "'sick'| {}| {}| 'well'| {}| {}|".format(*counts.ravel()),
        made.digest,
        made.fingerprint,
        "signature",
        f"KL {made.kl:.1f} nats",
    ]
    assert [text.count(part) for part in in_order] == [1] * len(in_order)
    assert sorted(in_order, key=text.index) == in_order
    assert made.digest in str(made.verify(X, y))
    made.report(page, positive="well")
    assert f"sensitivity ('well')| at least {specificity:.4f}" in page_of(page)


def test_the_confusion_matrix_is_the_votes_and_a_wide_one_is_a_list(tmp_path):
    X, y = patients(300)
    made = gb.certify(X[["dose"]], y, effort=0.02, seed=0)
    rows = np.delete(np.arange(300), made.prior_indices)
    counts = confusion_matrix(y[rows], made.vote.predict(X)[rows])
    made.report(page := tmp_path / "page.html")
    assert f"sensitivity ('well') is {counts[1, 1] / counts[1].sum():.4f}" in page_of(page)
    y = np.arange(100) % 20
    gb.certify_fitted("answer", pd.DataFrame({"answer": [None, 0, *y[2:]]}), y).report(page)
    assert "0| 0| 4| 0| no usable answer| 1| 1| 0| 1| 1| 1| 4| 2| 2| 5|" in page_of(page)
