# Plain against accelerated IHT on strongly correlated columns, after 100 steps and at convergence.
design: gaussian
covariance: toeplitz
correlation: 0.9
n: 500
d: 1000
s_star: 15
signal: rademacher
sigma2: 1
seeds: 64
s: [10, 15, 20, 25, 30, 40, 50, 60]
solvers:
  - {name: iht, step: spectral, max_iter: [100, 100000]}
  - {name: accelerated_iht, step: spectral, max_iter: [100, 100000]}
metrics: [train_loss, iterations, s_hat]
