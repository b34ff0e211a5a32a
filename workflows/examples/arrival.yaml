# Directions of arrival at an array: complex, with snapshots
#
#   sparsesweep run arrival.yaml
#   sparsesweep query arrival.zarr angle_error --where snr_db=10 --format markdown
#   sparsesweep plot arrival.zarr recovered --x snr_db --out arrival.png

field: complex
design: {call: "arrival.py:steering"}
fixed_matrix: true            # the array is the same in every trial
n: 16                         # sensors
d: 61                         # directions, 2 degrees apart
signal: {call: "arrival.py:sources", gap: 4}    # at least 4 steps of the grid apart
s_star: 3                     # sources
snapshots: [1, 16]            # the columns of x and y; they all have the same directions
snr_db: {start: -10, stop: 20, step: 5}         # of all the sources together, at one sensor
seeds: 50

s: s_star
solvers:
  # Built-in solvers use the snapshots jointly. So this is simultaneous OMP,
  - omp
  # and this minimises the sum of the norms of x's rows.
  - {name: basis_pursuit, residual_norm: =sqrt(n*snapshots*sigma2), tol: 0.0001}
  - {label: music, call: "arrival.py:music"}

metrics: [default, {call: "arrival.py:angle_error"}]
