# The "low" setting of Hastie, Tibshirani and Tibshirani (2020). Tune it by validation_error.
design: gaussian
covariance: toeplitz
correlation: 0.35
n: 100
d: 10
s_star: 5
signal: flat
support: first
population_snr: [0.05, 0.09, 0.14, 0.25, 0.42, 0.71, 1.22, 2.07, 3.52, 6]
validation: 100
seeds: 500
s: {start: 0, stop: 10}
solvers:
  - best_subset
  - ols
  - lasso
  - {name: relaxed_lasso, blend: [0, 0.25, 0.5, 0.75, 1]}
metrics: [relative_test_error, validation_error, support_size]
