# The setting of the noisy lower bound: ε = 1 − 4/s*, and levels up to d / log d.
design: lower_bound
n: 1000
d: 1000
s_star: 10
epsilon: 0.6
sigma2: [1e-6, 1e-4, 0.01, 1]
seeds: 200
s: [10, 14, 20, 28, 40, 55, 75, 100, 144]
solvers: [omp]
metrics: [s_hat, true_positives, prediction_error]
