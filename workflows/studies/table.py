"""The table of studies."""

from sparsesweep.workflows.studies.acceleration import ACCELERATION
from sparsesweep.workflows.studies.conditions import CONDITIONS
from sparsesweep.workflows.studies.demo import DEMO
from sparsesweep.workflows.studies.error_bounds import ERROR_BOUNDS
from sparsesweep.workflows.studies.figure1 import FIGURE_1A, FIGURE_1B
from sparsesweep.workflows.studies.invariance import INVARIANCE
from sparsesweep.workflows.studies.phase import PHASE
from sparsesweep.workflows.studies.selection import SELECTION
from sparsesweep.workflows.studies.slow_rate import SLOW_RATE
from sparsesweep.workflows.studies.support import SUPPORT

STUDIES = {
    "figure1a": FIGURE_1A,
    "figure1b": FIGURE_1B,
    "acceleration": ACCELERATION,
    "error_bounds": ERROR_BOUNDS,
    "support": SUPPORT,
    "conditions": CONDITIONS,
    "invariance": INVARIANCE,
    "phase": PHASE,
    "selection": SELECTION,
    "slow_rate": SLOW_RATE,
    "demo": DEMO,
}
#: What runs when no study is named. The demo would only repeat Figure 1.
DEFAULT = [name for name in STUDIES if name != "demo"]
#: Studies that run side by side start with these. They compile the most, and different kernels.
LONGEST = ("phase", "error_bounds", "acceleration", "slow_rate")
