//! The plain loops that every result is held to, and the error that rounding may add.

use batchgemm::BatchRule;

use super::{Array, Case, Einsum, Kind, Value, Values, array::step, kind::Arithmetic};

/// What the output's whole buffer must hold after a call.
pub struct Expected {
    pub buffer: Vec<Value>,
    /// How far each part of each element may be off: zero in the gaps, and for exact values.
    tolerances: Vec<f64>,
    complex: bool,
}

/// A sum, and the sum of the magnitudes of its terms.
#[derive(Clone, Copy, Default)]
struct Sum {
    value: Value,
    magnitude: f64,
}

impl Expected {
    /// `case` holds values of `kind`.
    pub fn of(case: &Case, kind: &Kind) -> Self {
        let (out, complex) = (&case.out, kind.is_complex());
        let mut expected =
            Self { buffer: out.data.clone(), tolerances: vec![0.0; out.data.len()], complex };
        let positions = out.positions();
        if positions.is_empty() {
            return expected;
        }
        let mut sums = vec![Sum::default(); positions.len()];
        let mut terms = 0;
        // A real product has no imaginary part, not even infinity times zero.
        let times = |x: Value, y: Value| if complex { x * y } else { (x.re * y.re).into() };
        if case.alpha != Value::ZERO {
            terms = match (&case.equation, &case.c) {
                (Some(equation), _) => contract(case, equation, &mut sums),
                (_, Some(c)) => chain(case, c, &mut sums),
                _ if case.a.shape.last() == Some(&0) => 0,
                _ => multiply(case, complex, &mut sums),
            };
            // A sum over an empty batch has no terms either, whatever alpha is.
            for sum in sums.iter_mut().filter(|_| terms > 0) {
                sum.value = times(case.alpha, sum.value);
                sum.magnitude *= case.alpha.l1_norm();
            }
            if let Some(scale) = case.scale.as_ref().filter(|_| terms > 0) {
                for (sum, from) in
                    sums.iter_mut().zip(scale.positions_in(&out.shape, scale.shape.len()))
                {
                    sum.value = times(scale.data[from], sum.value);
                    sum.magnitude *= scale.data[from].l1_norm();
                }
            }
        }
        let input = (case.beta != Value::ZERO).then(|| case.input.as_ref().unwrap_or(out));
        for (addend, factor) in [(input, case.beta), (case.bias.as_ref(), Value::ONE)] {
            let Some(addend) = addend else { continue };
            let from = addend.positions_in(&out.shape, addend.shape.len());
            for (sum, from) in sums.iter_mut().zip(from) {
                sum.value += times(factor, addend.data[from]);
                sum.magnitude += factor.l1_norm() * addend.data[from].l1_norm();
            }
        }
        for (position, sum) in positions.into_iter().zip(sums) {
            let stored = (kind.round)(sum.value);
            expected.buffer[position] =
                if case.relu && stored.re < 0.0 { Value::ZERO } else { stored };
            if case.values == Values::Rounding {
                expected.tolerances[position] = tolerance(kind.arithmetic, terms, sum);
            }
        }
        expected
    }

    /// A buffer of real numbers, none of which may be off.
    #[cfg(feature = "mixed")]
    pub fn exactly(buffer: Vec<Value>) -> Self {
        Self { tolerances: vec![0.0; buffer.len()], buffer, complex: false }
    }

    /// Allows a further error at each position.
    #[cfg(feature = "mixed")]
    pub fn allow(&mut self, errors: &[Value]) {
        self.tolerances.iter_mut().zip(errors).for_each(|(sum, error)| *sum += error.re);
    }

    /// Describes the first position at which `actual` is wrong.
    pub fn fault(&self, actual: &[Value]) -> Option<String> {
        assert_eq!(actual.len(), self.buffer.len());
        let agrees = |position: usize| {
            let (actual, expected) = (actual[position], self.buffer[position]);
            if expected.is_finite() {
                let (error, tolerance) = (actual - expected, self.tolerances[position]);
                error.re.abs() <= tolerance && error.im.abs() <= tolerance
            } else if self.complex {
                // Which part becomes NaN and which infinite depends on the order of operations.
                !actual.is_finite()
            } else {
                actual.re == expected.re || (actual.is_nan() && expected.is_nan())
            }
        };
        let position = (0..actual.len()).find(|&position| !agrees(position))?;
        let (actual, expected) = (actual[position], self.buffer[position]);
        let tolerance = self.tolerances[position];
        Some(format!("position {position} holds {actual}, not {expected} within {tolerance:e}"))
    }
}

/// The componentwise bound `(terms + 4) * epsilon * (|alpha| |A| |B| + |beta| |input| + |bias|)`.
///
/// A sum of products in any order is off by at most half of that, to first order, with four
/// roundings allowed for the scalars and addends; the other half is the reference's own, which is
/// computed in `f64`. Each part of a complex sum has twice the terms. Half types add one unit in
/// the last place of what they store.
fn tolerance(arithmetic: Arithmetic, terms: usize, sum: Sum) -> f64 {
    let summing = |epsilon: f64| (terms + 4) as f64 * epsilon * sum.magnitude;
    match arithmetic {
        Arithmetic::Wrapping => 0.0,
        Arithmetic::Real(epsilon) => summing(epsilon),
        Arithmetic::Complex(epsilon) => 2.0 * summing(epsilon),
        #[cfg(feature = "half")]
        Arithmetic::Half(epsilon) => {
            let least_normal = half::f16::MIN_POSITIVE.to_f64();
            summing(f32::EPSILON.into()) + epsilon * sum.value.re.abs().max(least_normal)
        }
    }
}

/// Adds A B to `sums`, which are in row-major order. Returns how many terms each has.
fn multiply(case: &Case, complex: bool, sums: &mut [Sum]) -> usize {
    let matrices = case.matrices();
    let ([m, n, k], [a_strides, [b_row, b_col], _]) = (matrices.sizes, matrices.strides);
    let summed = case.rule == BatchRule::Summed;
    for (item, &[a_start, b_start, _]) in matrices.items.iter().enumerate() {
        let rows = lines(&case.a, a_start, [m, k], a_strides, case.conjugate[0]);
        let cols = lines(&case.b, b_start, [n, k], [b_col, b_row], case.conjugate[1]);
        let mut sums = sums[if summed { 0 } else { item * m * n }..].iter_mut();
        for row in rows.chunks(k) {
            for (col, sum) in cols.chunks(k).zip(&mut sums) {
                if complex {
                    (0..k).for_each(|p| sum.value += row[p] * col[p]);
                } else {
                    sum.value.re += real_dot(row, col);
                }
                if case.values == Values::Rounding {
                    (0..k).for_each(|p| sum.magnitude += row[p].l1_norm() * col[p].l1_norm());
                }
            }
        }
    }
    if summed { k * matrices.items.len() } else { k }
}

/// As [`multiply`], for a contraction.
fn contract(case: &Case, equation: &str, sums: &mut [Sum]) -> usize {
    let einsum = Einsum::new(equation, [&case.a.shape, &case.b.shape]).expect("a valid equation");
    let [kept, summed] = einsum.offsets([&case.a, &case.b]);
    for (sum, start) in sums.iter_mut().zip(kept) {
        for offset in &summed {
            let [x, y] = [(&case.a, 0), (&case.b, 1)].map(|(array, side)| {
                let value = array.data[step(array.offset, start[side] + offset[side], 1)];
                if case.conjugate[side] { value.conj() } else { value }
            });
            sum.value += x * y;
            sum.magnitude += x.l1_norm() * y.l1_norm();
        }
    }
    summed.len()
}

/// As [`multiply`], for A B C. In either order, an error passes through the terms of both sums.
fn chain(case: &Case, c: &Array, sums: &mut [Sum]) -> usize {
    let batch = &case.out.shape[..case.out.shape.len() - 2];
    let [k, l] = *case.b.shape.last_chunk().unwrap();
    if k * l == 0 {
        return 0;
    }
    let items = |array: &Array, conjugate| -> Vec<Vec<Sum>> {
        let (shape, strides) =
            (array.shape.last_chunk().unwrap(), array.strides.last_chunk().unwrap());
        let term = |value: Value| Sum { value, magnitude: value.l1_norm() };
        let item = |start| {
            lines(array, start, *shape, *strides, conjugate).into_iter().map(term).collect()
        };
        array.positions_in(batch, array.shape.len() - 2).into_iter().map(item).collect()
    };
    let times = |left: &[Sum], right: &[Sum], depth: usize| {
        let n = right.len() / depth;
        let mut product = vec![Sum::default(); left.len() / depth * n];
        for (sums, row) in product.chunks_mut(n).zip(left.chunks(depth)) {
            for (x, line) in row.iter().zip(right.chunks(n)) {
                for (sum, y) in sums.iter_mut().zip(line) {
                    sum.value += x.value * y.value;
                    sum.magnitude += x.magnitude * y.magnitude;
                }
            }
        }
        product
    };
    let factors =
        items(&case.a, case.conjugate[0]).into_iter().zip(items(&case.b, case.conjugate[1]));
    let products = factors.zip(items(c, case.conjugate_c));
    let products = products.flat_map(|((a, b), c)| times(&times(&a, &b, k), &c, l));
    sums.iter_mut().zip(products).for_each(|(sum, product)| *sum = product);
    k + l
}

fn real_dot(row: &[Value], col: &[Value]) -> f64 {
    let mut sum = 0.0;
    for index in 0..row.len() {
        sum += row[index].re * col[index].re;
    }
    sum
}

/// A matrix, line after line.
fn lines(
    array: &Array,
    start: usize,
    [count, len]: [usize; 2],
    [between, along]: [isize; 2],
    conjugate: bool,
) -> Vec<Value> {
    let mut values = Vec::with_capacity(count * len);
    for line in 0..count {
        for index in 0..len {
            let value = array.data[step(step(start, between, line), along, index)];
            values.push(if conjugate { value.conj() } else { value });
        }
    }
    values
}
