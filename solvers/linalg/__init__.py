"""What all kernels are built from: JIT options, SIMD lanes, and the shared linear algebra."""
