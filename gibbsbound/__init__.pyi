from . import baselines as baselines, bounds as bounds, claims as claims
from .bayes.comparing import compare as compare
from .bayes.comparison import Comparison as Comparison
from .calibration.calibrating import calibrate as calibrate
from .calibration.calibration import Calibration as Calibration
from .certificates.certificate import Certificate as Certificate
from .certificates.certifying import certify as certify
from .certificates.checking import Check as Check
from .certificates.fitted import certify_fitted as certify_fitted
from .certificates.predictors import Predictor as Predictor
from .certificates.verification import Verification as Verification
from .estimator import GibbsClassifier as GibbsClassifier, GibbsRegressor as GibbsRegressor
from .kernels.latent import LatentPrior as LatentPrior
from .loading import load as load
from .losses.base import Loss as Loss
from .losses.classification import (
    Balanced as Balanced,
    Logistic as Logistic,
    Probit as Probit,
    ZeroOne as ZeroOne,
)
from .losses.custom import CustomLoss as CustomLoss
from .losses.regression import (
    Absolute as Absolute,
    Poisson as Poisson,
    Quantile as Quantile,
    Squared as Squared,
)
from .models.countable import Countable as Countable
from .models.mixtures import Mixture as Mixture
from .models.network import Network as Network
from .models.parametric import Parametric as Parametric
from .models.polynomial import Linear as Linear, Polynomial as Polynomial
from .models.rbf import RBF as RBF
from .models.rules import Rules as Rules
from .models.stack import Stack as Stack
from .models.transformed import Features as Features
from .notices import ConvergenceWarning as ConvergenceWarning, DataWarning as DataWarning
from .priors.base import Prior as Prior
from .priors.fixed import Gaussian as Gaussian, Sparse as Sparse
from .priors.independent import Horseshoe as Horseshoe, Independent as Independent
from .priors.learned import Learned as Learned
from .problems.priors import UnitCube as UnitCube
from .problems.problem import Problem as Problem
from .selection.selecting import mdl as mdl, srm as srm
from .selection.selection import Selection as Selection
from .sweeps.curve import Point as Point
from .sweeps.exact import ExactPath as ExactPath
from .sweeps.path import Path as Path
from .sweeps.posterior import Posterior as Posterior
from .sweeps.sampling import sample as sample
from .sweeps.sweeping import sweep as sweep
from .tables.rows import PriorRows as PriorRows
from .version import __version__ as __version__
