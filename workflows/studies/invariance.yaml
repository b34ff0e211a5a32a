# Three ways to select features, shown the true features, scaled ones, or scaled and shifted ones.
design: gaussian
covariance: toeplitz
correlation: [0, 0.3, 0.5, 0.7, 0.8, 0.9]
n: 150
d: 40
s_star: 5
sigma2: 0.25
seeds: 200
s: s_star
solvers:
  - label: select
    call: sparsesweep.workflows.studies.distort:solve
    method: [omp, literal_omp, ols, fastcan]
    distortion: [none, scale, affine]
metrics: [exact_support, s_hat]
