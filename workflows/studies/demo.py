"""The main job in brief: Figure 1, and OMP beside IHT."""

from functools import partial

from sparsesweep.pipeline import plot
from sparsesweep.workflows.studies import figure1
from sparsesweep.workflows.studies.study import Drawing, Study

DEMO = Study(
    "Demo: OMP and IHT on the lower-bound design",
    {**figure1.FIGURE_1A.specs, **figure1.FIGURE_1B.specs, "demo": 20},
    {
        "figure1": Drawing(
            partial(figure1.draw, [figure1.panel_a, figure1.panel_b]),
            f"(a) {figure1.CAPTION_A} (b) {figure1.CAPTION_B}{figure1.SETTING}",
        ),
        "recovery": Drawing(
            lambda sweeps: plot(sweeps["demo"].ds, "recovered"),
            "The probability that the support of size s holds the true one.",
        ),
    },
)
