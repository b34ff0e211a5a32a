# A phase transition, found with `focus`, beside the l1 curve
#
#   sparsesweep run phase.yaml
#   sparsesweep query phase.zarr success --threshold rho
#   sparsesweep plot phase.zarr success --threshold rho --out phase.png

# There is no noise, and a trial is a success if its relative error is under 0.01.
design: gaussian
signal: rademacher                           # non-zeros of equal size are hard for greedy solvers
d: 200                                       # transitions sharpen as d grows
delta: {start: 0.1, stop: 0.9, step: 0.1}    # n/d
rho: {start: 0.02, stop: 0.9, step: 0.02}    # s_star/n

s: s_star
solvers: [basis_pursuit, omp, subspace_pursuit]
metrics: [success]

# Spend the seeds near each crossing of 50%, until its 95% interval reaches at most 0.02 either way.
# Halving `within` takes about four times the trials.
focus: {metric: success, along: rho, probability: 0.5, within: 0.02}
seeds: 2000                                  # the most at any one point
