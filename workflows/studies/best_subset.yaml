# The exact ℓ₀ fit beside OMP on an M(ε) small enough to search.
design: lower_bound
n: 1000
d: 24
s_star: 4
epsilon: [1e-6, 1e-5, 1e-4, 3e-4, 0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.7, 0.8, 0.98]
sigma2: 1
seeds: 300
s: s_star
solvers: [best_subset, omp]
metrics: [s_hat, prediction_error]
