# A noiseless phase diagram. Basis pursuit needs no level, and the others are told s*.
design: gaussian
d: 200
delta: {start: 0.1, stop: 0.9, step: 0.1}
rho: {start: 0.05, stop: 0.85, step: 0.05}
signal: gaussian
seeds: 24
s: s_star
solvers: [basis_pursuit, omp, iht, htp, cosamp, subspace_pursuit]
metrics: [success]
