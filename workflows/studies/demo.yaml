# OMP beside IHT on M(ε): how large must the support be before it holds the true one?
design: lower_bound
n: 1000
d: 100
s_star: 10
epsilon: [0.8, 0.9]
sigma2: [0.1, 1, 10]
seeds: 200
s: [10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90, 100]
solvers: [omp, iht]
