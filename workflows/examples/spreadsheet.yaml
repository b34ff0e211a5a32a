# Your own matrix from a spreadsheet: fit it, diagnose it and sweep over it
#
# spreadsheet.csv holds made-up spectra of 40 dyes, each a sum of three Gaussian bands. Its column
# `sample` is 0.5 of dye_07, 0.3 of dye_19 and 0.2 of dye_32, with noise. Which dyes are in the
# sample, and how many dyes could be told apart at a given noise level?
#
#   sparsesweep solve spreadsheet.csv --target sample --drop wavelength -s 3 --option nonnegative=true
#   sparsesweep diagnose spreadsheet.csv --drop wavelength --drop sample -s 3
#   sparsesweep run spreadsheet.yaml
#   sparsesweep plot spreadsheet.zarr recovered --x s_star --out spreadsheet.png

design: file
matrix:
  path: spreadsheet.csv         # or .xlsx, .ods, .mat, .npy and others
  drop: [wavelength, sample]    # the columns that are no part of A
signal: flat                    # equal amounts of dyes that are chosen at random
s_star: {start: 1, stop: 10}
snr_db: [20, 40]
seeds: 200

s: s_star
solvers:
  # No amount can be negative, and it helps a solver to know that.
  - {name: omp, nonnegative: true}
  - {name: basis_pursuit, nonnegative: true, residual_norm: =sqrt(n*sigma2)}
  - subspace_pursuit
