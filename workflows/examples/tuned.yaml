# Best subset, stepwise and the lasso, each tuned on validation data
#
# This is the "low" setting of Hastie, Tibshirani and Tibshirani (2020).
#
#   sparsesweep run tuned.yaml
#   sparsesweep query tuned.zarr relative_test_error --tune validation_error --format markdown
#   sparsesweep plot tuned.zarr relative_test_error --tune validation_error --out tuned.png

design: gaussian
covariance: toeplitz          # predictors i and j have the correlation 0.35^|i - j|
correlation: 0.35
n: 100
d: 10
signal: flat                  # the first five coefficients are 1
support: first
s_star: 5
population_snr: {start: 0.05, stop: 6, num: 10, scale: log}
validation: 100               # further rows, which no solver sees
seeds: 500

# Every candidate is stored. In each trial, --tune keeps the size and the blend that validate best.
s: {start: 0, stop: 10}
solvers:
  - best_subset
  - {name: ols, label: stepwise}
  - lasso
  - {name: relaxed_lasso, blend: [0, 0.25, 0.5, 0.75, 1]}    # 1 is the lasso, and 0 its refit
