"""The results of `sweep` in plain words."""

from typing import TYPE_CHECKING

from gibbsbound.arrays import normalized
from gibbsbound.certificates import wording
from gibbsbound.display import Summary, confidence, upward
from gibbsbound.sweeps.mixing import verdict

if TYPE_CHECKING:
    from gibbsbound.sweeps.curve import Curve
    from gibbsbound.sweeps.path import Path


def estimated(path: "Path") -> Summary:
    """Summarise a sweep by tempering."""
    notes = edge_note(path) + path._clipping()
    if path.converged and path._faults:
        last = max(b for part in path.parts for b in part.betas if not path._faults_up_to(b))
        notes.append(
            f"Beyond beta = {last:.4g}, past the best, the estimates are NOT reliable. "
            "To have them so, give beta_max (--beta-max)."
        )
    if len(path.parts) > 1:
        masses = normalized(path._class_log_z(path.best.beta))
        name = path.parts[masses.argmax()].name
        notes.append(f"{name} has {masses.max():.0%} of the posterior mass there.")
    return Summary(
        f"Sweep of {path._subject()} up to beta = {path.beta_max:.4g}",
        f"On {path._rows()}, with the {path.estimated} bound at delta = "
        f"{path.delta:g} and seed {path.seed}.",
        best_table(path),
        [
            *notes,
            *["Each group counts once, in every risk and bound."] * path.grouped,
            verdict(path.problems, path.settings),
            "These are estimates, right only if the chains mixed. To prove the whole curve, "
            "use method='annealing' (--method annealing).",
        ],
    )


def proven(path: "Path") -> Summary:
    """Summarise a sweep by annealing."""
    certificate, table = path.certificate(), best_table(path)
    table = [(row[0], row[1], "" if row[2] == "inf" else row[2]) for row in table]
    place = next(n for n, row in enumerate(table) if row[0].startswith("estimated bound"))
    table[place] = table[place][0].replace("estimated", "proven"), upward(certificate.bound), ""
    doubts = f"The bounds hold regardless, but {'; '.join(path.problems)}."
    return Summary(
        f"Certified sweep of {path._subject()} up to beta = {path.beta_max:.4g}",
        f"With {confidence(path.delta)} confidence, the bounds on the {path.outcome.measure} "
        f"of gibbs hold at every beta together, on "
        f"{certificate.scope.subject(bool(certificate.class_bounds))}. From {path._rows()}, with "
        f"seed {path.seed}.",
        table,
        [
            *edge_note(path),
            *path._clipping(),
            *[doubts] * bool(path.problems),
            "Only the bound is proven. certificate(beta) returns the predictors at any beta.",
            *wording.assumed(certificate),
        ],
    )


def best_table(path: "Curve") -> list[tuple[str, ...]]:
    """Lay out the best point, with its standard errors."""
    best, figure = path.best, ".4g" if path._is_clipped else ".4f"
    rows = [("empirical risk", "empirical_risk", figure)]
    rows += [(f"empirical {path.outcome.measure}", "empirical_error", figure)] * (
        not path.loss.is_error
    )
    rows += [("KL (nats)", "kl", ".2f"), ("log Z", "log_z", ".2f")]
    rows += [("estimated bound" + " (clipped)" * path._is_clipped, "bound_estimate", figure)]
    errors = {
        "held-out error": best.test_error,
        "clipped held-out error": best.clipped_test_error,
    }
    held_out = [
        (text, f"{error:{figure}}", "") for text, error in errors.items() if error is not None
    ]
    return [
        ("at the best beta", "value", "standard error"),
        ("beta", f"{best.beta:.4g}", ""),
        *(
            (text, *(format(getattr(best, name + end), layout) for end in ("", "_se")))
            for text, name, layout in rows
        ),
        *held_out,
    ]


def edge_note(path: "Curve") -> list[str]:
    """Say if the best point may lie beyond the path."""
    note = "The bound has not clearly turned by the coldest beta; a colder one may be better."
    return [] if path.turned else [note]
