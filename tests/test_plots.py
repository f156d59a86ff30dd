from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pytest

import gibbsbound as gb

NASTY = ["$\\oops{$ <script>", "_under"]


@pytest.fixture(scope="module")
def rows(moons):
    names = dict(zip(("lower", "upper"), NASTY, strict=True))
    return moons[0][:150].set_axis(NASTY, axis=1), moons[1][:150].map(names)


@pytest.fixture(scope="module")
def comparison(rows):
    return gb.compare(*rows, gb.Mixture([gb.Linear(), gb.Polynomial(2)]), seed=0)


def test_every_plot_draws_on_the_given_axes(rows, comparison):
    path, posterior = comparison.path, comparison.path.posterior()
    for plot in (
        path.plot, path.plot_risk_against_kl, path.plot_density, path.plot_swaps,
        path.plot_class_masses, comparison.plot, comparison.plot_evidence, posterior.plot,
        lambda ax: posterior.plot_boundaries(*rows, ax=ax), gb.srm(*rows, gb.Rules(), seed=0).plot,
    ):  # fmt: skip
        figure, ax = plt.subplots()
        assert plot(ax=ax) is ax and ax.has_data() and ax.get_xlabel() and ax.get_ylabel()
        figure.canvas.draw()
        plt.close(figure)


@pytest.mark.parametrize("size", [(3.3, 2.5), (6.4, 4)])
def test_no_legend_covers_a_curve_or_leaves_the_figure(size, rows, comparison):
    path, calibration = comparison.path, gb.calibrate(*rows, resamples=40, seed=0)
    predictive = partial(path.plot_predictive, betas=[5, 20, 80], test=rows)
    for plot in (
        comparison.plot,
        comparison.plot_evidence,
        path.plot_swaps,
        predictive,
        calibration.plot,
    ):
        figure, ax = plt.subplots(figsize=size, layout="constrained")
        plot(ax=ax)
        figure.canvas.draw()
        box = ax.get_legend().get_window_extent()
        paths = (line.get_transform().transform_path(line.get_path()) for line in ax.lines)
        assert not any(path.intersects_bbox(box, filled=False) for path in paths)
        assert box.x0 > 0 and box.x1 < figure.bbox.x1 and figure.axes == [ax]
        plt.close(figure)


def test_the_trade_off_shows_the_table(comparison):
    path = comparison.path
    bound, _, best = path.plot().lines
    assert np.array_equal(bound.get_ydata(), path.table()["bound_estimate"][1:])
    assert best.get_xdata() == [path.best.beta]
    plt.close()


def test_names_stay_text(rows):
    made = gb.certify(*rows, effort=0.02, seed=0)
    legend = made.plot_boundaries(*rows).get_legend()
    assert [text.get_text().replace("\\$", "$") for text in legend.get_texts()] == NASTY
    plt.close()
    for shown in (made, made.single, gb.srm(*rows, gb.Rules(), seed=0)):
        assert "&lt;script&gt;" in shown._repr_html_() and "<script>" not in shown._repr_html_()


def test_paths_overlay_and_doubtful_betas_are_marked(rows, comparison):
    with pytest.warns(gb.ConvergenceWarning):
        starved = gb.sweep(*rows, test=rows, effort=0.005, seed=0)
    ax = comparison.path.plot(label="first", lw=3)
    starved.plot(ax=ax, label="second", color="purple")
    lines = {line.get_label(): line for line in ax.lines}
    assert lines["first: estimated bound"].get_linewidth() == 3
    assert lines["second: held-out error"].get_color() == "purple"
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend.count("cannot be trusted") == 1 and ax.get_ylim()[0] == 0
    plt.close()
