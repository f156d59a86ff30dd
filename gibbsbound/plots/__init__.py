"""Every plot, in one style: arrays in, matplotlib axes out."""

from gibbsbound.plots.curves import (
    bayes_on_trade_off as bayes_on_trade_off,
    class_masses as class_masses,
    density_of_states as density_of_states,
    evidence as evidence,
    heat_capacity as heat_capacity,
    mean_loss as mean_loss,
    risk_against_kl as risk_against_kl,
    swap_rates as swap_rates,
    trade_off as trade_off,
)
from gibbsbound.plots.predictors import (
    boundaries as boundaries,
    coefficients as coefficients,
    grid as grid,
    selection as selection,
    statements as statements,
)
from gibbsbound.plots.style import SIZE as SIZE
from gibbsbound.plots.temperatures import coverage as coverage, predictive as predictive
