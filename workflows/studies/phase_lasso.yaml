# The same for the lasso. Only the end of its path is basis pursuit, hence `s: max`.
design: gaussian
d: 200
delta: {start: 0.1, stop: 0.9, step: 0.1}
rho: {start: 0.05, stop: 0.85, step: 0.05}
signal: gaussian
seeds: 24
s: max
solvers: [lasso]
metrics: [success]
