//! Batched matrix multiplication on the CPU.
