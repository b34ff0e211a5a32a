# Matrices small enough for their NP-hard constants to be found exactly.
design: gaussian
n: [5, 8, 100]
d: 12
s_star: 2
signal: gaussian
seeds: 60
s: 2
solvers: [omp]
metrics: [success]
