# How large must the entries be for OMP to find them? Here |x̄min| is the amplitude, and σ is 1.
design: gaussian
fixed_matrix: true
n: [200, 400, 800, 1600, 3200, 6400]
d: 200
s_star: 10
signal: rademacher
amplitude: {start: 0.015, stop: 1, num: 25, scale: log}
sigma2: 1
seeds: 500
s: {start: 1, stop: 21}
solvers: [omp]
metrics: [s_hat, recovered, linf_error, train_loss]
