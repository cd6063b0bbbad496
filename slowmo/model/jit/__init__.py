"""Running torch functions on the CPU as compiled programs, with no C compiler and no Python lock.

`tracing` records what a function does to whole planes, `fusion` joins its pointwise steps, and
`program` replays the resulting kernel launches in one call. Kernels are written with `vectors` and
`arrays`, and `llvm` compiles them.
"""
