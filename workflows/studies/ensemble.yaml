# OMP on Gaussian rows whose covariance has a unit diagonal and a given condition number.
design: gaussian
covariance: conditioned
condition: {start: 2, stop: 2048, num: 11, scale: log}
n: 400
d: 200
s_star: 8
sigma2: 1
seeds: 200
s: {start: 1, stop: 64}
solvers: [omp]
metrics: [s_hat, prediction_error]
