# Figure 1(a): how many steps OMP needs on M(ε) to pick every true column.
design: lower_bound
n: 1000
d: 100
s_star: 10
epsilon: {start: 0.3, stop: 0.99, step: 0.01}
sigma2: [0, 0.5, 1]
seeds: 500
s: {start: 1, stop: 100}
solvers: [omp]
metrics: [s_hat]
