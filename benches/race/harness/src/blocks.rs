//! Random weights in GGUF's quantised formats.

use fastrand::Rng;
use half::f16;
use peers::narrow::Blocks;

/// The blocks of `weights` weights, which are at most about 1 in size and near 0 on average.
///
/// Any bytes are valid codes and sub-block scales, so only the f16 scales need choosing.
pub fn random_blocks(format: Blocks, weights: usize, rng: &mut Rng) -> Vec<u8> {
    // Each f16's place in a block, and its largest value. Q4_K's second one scales the minima.
    let scales: &[(usize, f32)] = match format {
        Blocks::Q8_0 => &[(0, 1.0 / 128.0)],
        Blocks::Q4_0 => &[(0, 1.0 / 8.0)],
        Blocks::Q4K => &[(0, 1.0 / (15.0 * 63.0)), (2, 0.5 / 63.0)],
        Blocks::Q6K => &[(208, 1.0 / (32.0 * 128.0))],
    };
    // ggml's quantisers give these two the sign that puts the largest weight on the lowest code.
    let signed = matches!(format, Blocks::Q4_0 | Blocks::Q6K);
    let mut bytes = vec![0; weights / format.weights() * format.bytes()];
    rng.fill(&mut bytes);
    for block in bytes.chunks_exact_mut(format.bytes()) {
        for &(at, largest) in scales {
            let sign = if signed && rng.bool() { -1.0 } else { 1.0 };
            let scale = f16::from_f32(sign * largest * (0.5 + 0.5 * rng.f32()));
            block[at..at + 2].copy_from_slice(&scale.to_le_bytes());
        }
    }
    bytes
}
