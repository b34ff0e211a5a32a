# Your solver against the field: recovery, NMSE, run time and a LaTeX table
#
# Put your algorithm in compare.py, then run these. After you edit it, add `--redo mine` to the first.
#
#   sparsesweep run compare.yaml
#   sparsesweep plot compare.zarr recovered --where snr_db=30 --where solver!=oracle --out compare-recovery.png
#   sparsesweep plot compare.zarr nmse --db --where s_star=8 --out compare-nmse.png
#   sparsesweep plot compare.zarr seconds --quantile 0.5 --log --where snr_db=30 --where solver!=oracle --out compare-time.png
#   sparsesweep query compare.zarr recovered nmse seconds --db --where s_star=16 --where snr_db=30 --format latex > compare.tex

# y = Ax + noise, with a fresh A, x and noise for each seed. Every solver gets the same problems.
design: gaussian
n: 80                                    # rows
d: 200                                   # columns
signal: rademacher                       # the non-zeros are +1 or -1
s_star: {start: 4, stop: 28, step: 4}    # how many there are; a range or a list is swept
snr_db: [6, 12, 18, 24, 30]
seeds: 100                               # trials at each point; raise it, and only the new ones are run

s: s_star                                # solvers are told the true sparsity
solvers:
  # Any other key is passed to your function, and a list is swept: try `picks: [1, 2, 4]`.
  - {label: mine, call: "compare.py:solve"}
  - omp
  - subspace_pursuit
  # Basis pursuit denoising is told the noise level instead. "=" starts a formula.
  - {name: basis_pursuit, label: bpdn, residual_norm: =sqrt(n*sigma2)}
  - oracle                               # least squares on the true support

metrics: [default, seconds]
