# Each solver exported here is in the solver table, and so can be named in a spec.
from .errors import InputError as InputError
from .exact.best_subset import best_subset as best_subset
from .fit import Fit as Fit
from .greedy.fastcan import fastcan as fastcan
from .greedy.ols import ols as ols
from .greedy.omp import omp as omp
from .penalised.concave import log_sum as log_sum
from .penalised.concave import mcp as mcp
from .penalised.concave import scad as scad
from .penalised.dantzig import dantzig as dantzig
from .penalised.lasso import lasso as lasso
from .thresholding.accelerated_iht import accelerated_iht as accelerated_iht
from .thresholding.cosamp import cosamp as cosamp
from .thresholding.htp import htp as htp
from .thresholding.htp import pht as pht
from .thresholding.iht import iht as iht
from .thresholding.niht import niht as niht
