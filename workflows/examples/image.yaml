# An image from some of its Fourier samples, with a matrix that is never formed
#
#   sparsesweep run image.yaml
#   sparsesweep query image.zarr psnr --where fraction=0.25
#   sparsesweep plot image.zarr psnr --out image.png

# One function makes A, y and x. Its options are swept like any other parameter.
problem:
  call: "image.py:scan"
  side: 256                      # pixels; a power of 2
  fraction: [0.15, 0.2, 0.25]    # of the Fourier samples
  sigma2: 0.0001                 # the noise variance of each sample
seeds: 3                         # each has its own image, samples and noise

s: s_star
solvers:
  - {name: niht, tol: 0.0001}
  - {name: basis_pursuit, residual_norm: =sqrt(n*sigma2), tol: 0.001}
  # `operator: true` hands your function the LinearOperator, and not a dense array.
  - {call: "image.py:zero_filled", operator: true, normalize: false}

metrics: [nmse, {call: "image.py:psnr"}]
