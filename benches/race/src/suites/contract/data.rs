//! The operands of a contraction and the check of its result, the same as in `einsum_peer.py`.
//!
//! The check is a weighted sum of elements from all over the output, because the last element alone
//! would pass with the axes in any order.

use super::contraction::Contraction;

const SAMPLES: usize = 64;
/// The steps that tell A's values from B's.
const STEPS: [usize; 2] = [7919, 4099];

/// Eighths from -1 to 1, whose sums of products are exact in any order.
fn element(operand: usize, index: usize) -> f32 {
    (index * STEPS[operand] % 8191 % 17) as f32 / 8.0 - 1.0
}

/// A and B, for the shapes of A, B and the output.
pub fn operands<T: From<f32>>(shapes: &[Vec<usize>; 3]) -> [Vec<T>; 2] {
    [0, 1].map(|operand| {
        (0..shapes[operand].iter().product()).map(|index| element(operand, index).into()).collect()
    })
}

/// The check of an output of `len` elements, which `at` gives in row-major order.
pub fn checksum(len: usize, at: impl Fn(usize) -> f64) -> f64 {
    let weighted = |sample: usize| (sample + 1) as f64 * at(len - 1 - sample * 2_654_435_761 % len);
    (0..SAMPLES).map(weighted).sum()
}

/// The [`checksum`] of the right result.
pub fn expected_checksum(contraction: &Contraction) -> f64 {
    let Contraction { terms: [a, b, out], lengths, .. } = contraction;
    let summed: String = lengths.keys().filter(|&&letter| !out.contains(letter)).collect();
    let count = |term: &str| term.chars().map(|letter| lengths[&letter]).product::<usize>();
    // Where the element at `position` among the axes `letters` lies in A and in B.
    let offsets = |letters: &str, mut position: usize| {
        let mut indices = [0; 128];
        for letter in letters.chars().rev() {
            indices[letter as usize] = position % lengths[&letter];
            position /= lengths[&letter];
        }
        [a, b].map(|term| term.chars().fold(0, |at, x| at * lengths[&x] + indices[x as usize]))
    };
    let steps: Vec<_> = (0..count(&summed)).map(|position| offsets(&summed, position)).collect();
    checksum(count(out), |position| {
        let [a, b] = offsets(out, position);
        steps.iter().map(|[i, j]| f64::from(element(0, a + i) * element(1, b + j))).sum()
    })
}
