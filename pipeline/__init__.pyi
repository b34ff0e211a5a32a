from .analysis.differences import difference as difference
from .analysis.plots.figure import plot as plot
from .analysis.quantiles import quantiles as quantiles
from .analysis.selection import select as select
from .analysis.summary import summarize as summarize
from .analysis.thresholds import threshold as threshold
from .store.dataset import open_sweep as open_sweep
from .sweeping import run as run
