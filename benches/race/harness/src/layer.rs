//! The input and the output of a product whose weights each contender holds in its own way.
//!
//! Every element is compared with a product in f64. Where A may be rounded, the noise in a row's
//! weighted sum, which [`crate::Operands`] checks, would hide a wrong element.

use std::cell::RefCell;
use std::convert::Infallible;

use anyhow::{Result, ensure};
use fastrand::Rng;
use peers::Shape;
use peers::narrow::{Route, reference};

use crate::operands::{PAGE, PAGE_OFFSETS};
use crate::{Case, Contender, Workload};

/// How close a result must be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Accuracy {
    /// Integers.
    Exact,
    /// Sums in f32, of an A in [-1, 1].
    F32,
    /// As above, and A may first be rounded to 8 bits.
    RoundedA,
}

impl Accuracy {
    /// The error allowed in an element, over the norm of its column of B.
    fn tolerance(self, k: usize) -> f64 {
        // Rounding errors add like a random walk. This is some tens of their standard deviations.
        let sums = 4.0 * (k as f64).sqrt() * f64::from(f32::EPSILON);
        match self {
            Self::Exact => 0.0,
            Self::F32 => sums,
            // Two steps are seven standard deviations of an error that is uniform over one.
            Self::RoundedA => sums + 2.0 / 127.0,
        }
    }
}

/// A matrix that starts at a chosen place in a page.
struct Placed<T> {
    buffer: Vec<T>,
    start: usize,
}

impl<T: Clone + Default> Placed<T> {
    fn new(len: usize, page_offset: usize, element: impl FnMut() -> T) -> Self {
        let mut buffer: Vec<T> = Vec::with_capacity(len + PAGE / size_of::<T>());
        let start = page_offset.wrapping_sub(buffer.as_ptr().addr()) % PAGE / size_of::<T>();
        buffer.resize(start, T::default());
        buffer.resize_with(start + len, element);
        Self { buffer, start }
    }
}

/// A random A, room for C, and what C must be. Both are dense and row-major.
pub struct Layer<A, C> {
    pub shape: Shape,
    a: Placed<A>,
    c: Placed<C>,
    expected: Vec<f64>,
    /// For each column.
    tolerances: Vec<f64>,
}

impl<A, C> Layer<A, C>
where
    A: Copy + Default + Into<f64> + 'static,
    C: Copy + Default + Into<f64> + From<i16> + 'static,
{
    /// `weights` are the values of B, k by n.
    pub fn new(
        case: &Case,
        random: fn(&mut Rng) -> A,
        weights: &[f64],
        accuracy: Accuracy,
    ) -> RefCell<Self> {
        let shape @ Shape { m, n, k, .. } = case.shape;
        let [at_a, _, at_c] =
            PAGE_OFFSETS.map(|at| at + case.misalignment * case.precision.bytes());
        let mut rng = Rng::with_seed(1);
        let a = Placed::new(m * k, at_a, || random(&mut rng));
        let wide: Vec<f64> = a.buffer[a.start..].iter().map(|&element| element.into()).collect();
        RefCell::new(Self {
            shape,
            a,
            c: Placed::new(m * n, at_c, C::default),
            expected: reference(&shape, &wide, weights),
            tolerances: tolerances(&shape, weights, accuracy),
        })
    }

    /// A and C.
    #[inline]
    pub fn slices(&mut self) -> (&[A], &mut [C]) {
        (&self.a.buffer[self.a.start..], &mut self.c.buffer[self.c.start..])
    }

    /// One route of `peer` as a contender on this layer.
    pub fn peer<'a>(layer: &'a RefCell<Self>, peer: &str, mut route: Route<A, C>) -> Contender<'a> {
        let way = route.way.clone();
        let contender = Contender::new(peer, layer, move |layer| {
            let (a, c) = layer.slices();
            route.run(a, c);
            Ok::<_, Infallible>(())
        });
        contender.way(&way)
    }
}

fn tolerances(shape: &Shape, weights: &[f64], accuracy: Accuracy) -> Vec<f64> {
    let mut squares = vec![0.0; shape.n];
    for row in weights.chunks(shape.n) {
        squares.iter_mut().zip(row).for_each(|(sum, weight)| *sum += weight * weight);
    }
    squares.iter().map(|sum: &f64| accuracy.tolerance(shape.k) * sum.sqrt()).collect()
}

impl<A: 'static, C: Copy + Into<f64> + From<i16> + 'static> Workload for Layer<A, C> {
    fn reset(&mut self) {
        self.c.buffer.fill(i16::MAX.into());
    }

    fn check(&self) -> Result<()> {
        let Shape { m, n, k, .. } = self.shape;
        let results = self.c.buffer[self.c.start..].iter().zip(&self.expected);
        for (index, ((&found, expected), &tolerance)) in
            results.zip(self.tolerances.iter().cycle()).enumerate()
        {
            let found: f64 = found.into();
            ensure!(
                (found - expected).abs() <= tolerance,
                "element [{}, {}] of {m}x{n}x{k} is {found}, not within {tolerance:.1e} of {expected}",
                index / n,
                index % n,
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Number;

    /// Fills C with the product, in which A has gone through `round`.
    fn multiply(layer: &mut Layer<f32, f32>, weights: &[f64], round: fn(f32) -> f32) {
        let Shape { n, k, .. } = layer.shape;
        let (a, c) = layer.slices();
        for (index, c) in c.iter_mut().enumerate() {
            let (row, column) = (&a[index / n * k..][..k], weights[index % n..].iter().step_by(n));
            *c = row.iter().zip(column).map(|(&a, &b)| round(a) * b as f32).sum();
        }
    }

    #[test]
    fn the_check_allows_rounding_only_if_asked_and_fails_each_wrong_element() {
        let (case, mut rng) = (Case::parse("1:3x5x64", None).unwrap(), Rng::with_seed(2));
        let weights: Vec<f64> = (0..64 * 5).map(|_| f32::random(&mut rng).into()).collect();
        for (accuracy, error) in [(Accuracy::F32, 1e-3), (Accuracy::RoundedA, 0.2)] {
            let mut layer = Layer::new(&case, f32::random, &weights, accuracy).into_inner();
            multiply(&mut layer, &weights, |a| (a * 127.0).round() / 127.0);
            assert_eq!(layer.check().is_ok(), accuracy == Accuracy::RoundedA);

            for (index, error) in (0..15).flat_map(|index| [(index, error), (index, f32::NAN)]) {
                multiply(&mut layer, &weights, |a| a);
                layer.check().unwrap();
                layer.slices().1[index] += error;
                assert!(layer.check().is_err(), "element {index}");
            }
        }
    }

    #[test]
    fn integers_must_be_exact_and_written() {
        let case = Case::parse("1:1x1x2", None).unwrap();
        let mut layer =
            Layer::new(&case, |_| 255_u8, &[-128.0, 127.0], Accuracy::Exact).into_inner();
        for (sum, is_right) in [(-254_i32, false), (-255, true)] {
            layer.slices().1[0] = sum;
            assert_eq!(layer.check().is_ok(), is_right);
        }
        layer.reset();
        assert!(layer.check().is_err());
    }
}
