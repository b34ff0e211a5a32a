# Figure 1(b): the same against the noise. The paper does not state ε; 0.6 = 1 − 4/s* fits.
design: lower_bound
n: 1000
d: 100
s_star: 10
epsilon: [0.6, 0.95, 1]
# The last value stands in for the limit of infinite noise.
sigma2: [0, 0.012, 0.025, 0.05, 0.1, 0.17, 0.27, 0.5, 1, 2, 4, 10, 30, 100, 240, 1e8]
seeds: 2000
s: {start: 1, stop: 100}
solvers: [omp]
metrics: [s_hat]
