# OMP's whole path on M(ε), from badly to well conditioned.
design: lower_bound
n: 1000
d: 100
s_star: 10
epsilon: [0.05, 0.1, 0.15, 0.25, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98]
sigma2: [0, 1]
seeds: 500
s: {start: 1, stop: 100}
solvers: [omp]
metrics: [s_hat, true_positives, prediction_error, train_loss]
