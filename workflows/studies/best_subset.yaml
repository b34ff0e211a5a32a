# The exact ℓ₀ fit beside OMP on an M(ε) small enough to search.
design: lower_bound
n: 1000
d: 24
s_star: 4
epsilon: [0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.7, 0.8, 0.9, 0.98]
sigma2: 1
seeds: 300
s: s_star
solvers: [best_subset, omp]
metrics: [prediction_error]
