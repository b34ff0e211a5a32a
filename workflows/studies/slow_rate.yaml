# A design on which penalised solvers are slow, after an idea of Zhang, Wainwright and Jordan (2017).
design: {call: "sparsesweep.workflows.studies.opposed_pairs:design"}
fixed_matrix: true
d: [256, 512, 1024, 2048]
delta: 1
s_star: 2
signal: flat
amplitude: 0.5
support: first
sigma2: 1
seeds: 400
s: [0, 1, 2, 4, 8, 16, 32]
solvers: [lasso, mcp, {name: best_subset, s: s_star}]
metrics: [prediction_error]
