//! Random matrices for a batch, and the check of their product.
//!
//! The check is Freivalds's: for a vector of weights w, `C w` must be `alpha A (B w) + beta C0 w`.
//! It sees every element of C, and costs no more than reading the operands.

use std::cell::RefCell;
use std::convert::Infallible;

use anyhow::{Result, ensure};
use fastrand::Rng;
use num_complex::ComplexFloat;
use peers::{Contested, Peers, Route, Shape, Storage};

use crate::{Contender, Number, Workload};

pub(crate) const PAGE: usize = 4096;
/// Where A, B and C start in a page: on cache lines, the same in every run, and apart, so that no
/// load waits for a store whose address merely ends in the same twelve bits.
pub(crate) const PAGE_OFFSETS: [usize; 3] = [0, 21 * 64, 42 * 64];

/// Where the items of a batch lie in three buffers.
pub struct Placement {
    /// The lengths of the buffers of A, B and C.
    pub lens: [usize; 3],
    /// How many elements past a cache line's start each buffer begins.
    pub misalignment: usize,
    /// The positions of an item's A, B and C in them.
    pub offsets: Box<dyn Fn(usize) -> [usize; 3]>,
}

impl Placement {
    /// One item after another, as the shape's own strides say.
    pub fn strided(shape: &Shape, misalignment: usize) -> Self {
        let storage = shape.storage();
        Self {
            lens: storage.map(|operand| operand.len),
            misalignment,
            offsets: Box::new(move |item| storage.map(|operand| item * operand.batch_stride)),
        }
    }
}

/// The buffers of a batched product.
pub struct Operands<T: Number> {
    pub shape: Shape,
    pub placement: Placement,
    buffers: [Vec<T>; 3],
    /// Where the operand begins in each buffer.
    starts: [usize; 3],
    first_c: Vec<T>,
    weights: Vec<T::Wide>,
    /// `C w` for each row of each item.
    expected: Vec<T::Wide>,
}

impl<T: Number> Operands<T> {
    /// Aligned items, one after another.
    pub fn new(shape: Shape) -> RefCell<Self> {
        RefCell::new(Self::placed(shape, Placement::strided(&shape, 0)))
    }

    /// Items that lie where `placement` says. The shape still gives the strides inside an item.
    pub fn placed(shape: Shape, placement: Placement) -> Self {
        let mut rng = Rng::with_seed(1);
        let mut starts = [0; 3];
        let buffers = [0, 1, 2].map(|operand| {
            let (len, size) = (placement.lens[operand], size_of::<T>());
            let mut buffer: Vec<T> = Vec::with_capacity(len + PAGE / size + placement.misalignment);
            let gap = PAGE_OFFSETS[operand].wrapping_sub(buffer.as_ptr().addr()) % PAGE;
            starts[operand] = gap / size + placement.misalignment;
            buffer.resize(starts[operand], T::default());
            buffer.extend((0..len).map(|_| T::random(&mut rng)));
            buffer
        });
        // Ten bits, so that the sums of integer products stay exact.
        let weights =
            (0..shape.n).map(|_| (f64::from(rng.u16(1024..2048)) / 1024.0).into()).collect();
        let first_c = buffers[2].clone();
        let mut operands =
            Self { shape, placement, buffers, starts, first_c, weights, expected: Vec::new() };
        operands.expected = operands.expected_sums();
        operands
    }

    /// A, B and C.
    #[inline]
    pub fn slices(&mut self) -> (&[T], &[T], &mut [T]) {
        let [a, b, c] = &mut self.buffers;
        (&a[self.starts[0]..], &b[self.starts[1]..], &mut c[self.starts[2]..])
    }

    /// The same, to read.
    pub fn contents(&self) -> [&[T]; 3] {
        [0, 1, 2].map(|operand| &self.buffers[operand][self.starts[operand]..])
    }

    /// Every route of every peer, as contenders on these operands, which must be strided.
    pub fn peers<'a>(operands: &'a RefCell<Self>, peers: &Peers) -> Vec<Contender<'a>>
    where
        T: Contested,
    {
        let routes = T::routes(peers, &operands.borrow().shape);
        routes.into_iter().map(|route| Self::peer(operands, route)).collect()
    }

    /// One route as a contender on these operands.
    pub fn peer(operands: &RefCell<Self>, mut route: Route<T>) -> Contender<'_> {
        let way = route.way.clone();
        let contender = Contender::new(route.peer, operands, move |operands| {
            let (a, b, c) = operands.slices();
            route.run(a, b, c);
            Ok::<_, Infallible>(())
        });
        contender.way(&way)
    }

    /// One row of the matrix at `offset` in buffer `operand`, times `vector`.
    fn row_times(
        &self,
        operand: usize,
        offset: usize,
        storage: &Storage,
        row: usize,
        vector: &[T::Wide],
    ) -> T::Wide {
        let first = self.starts[operand] + offset + row * storage.row_stride as usize;
        let (elements, step) = (&self.buffers[operand][first..], storage.column_stride as usize);
        vector
            .iter()
            .enumerate()
            .map(|(index, &factor)| elements[index * step].widen() * factor)
            .sum()
    }

    fn expected_sums(&self) -> Vec<T::Wide> {
        let Shape { batch, m, k, alpha, beta, .. } = self.shape;
        let (alpha, beta): (T::Wide, T::Wide) = (alpha.into(), beta.into());
        let [a, b, c] = &self.shape.storage();
        let mut expected = Vec::with_capacity(batch * m);
        let (mut weighted_b, mut weighted_at) = (Vec::new(), None);
        for item in 0..batch {
            let [at_a, at_b, at_c] = (self.placement.offsets)(item);
            if weighted_at.replace(at_b) != Some(at_b) {
                weighted_b.clear();
                weighted_b.extend((0..k).map(|row| self.row_times(1, at_b, b, row, &self.weights)));
            }
            expected.extend((0..m).map(|row| {
                alpha * self.row_times(0, at_a, a, row, &weighted_b)
                    + beta * self.row_times(2, at_c, c, row, &self.weights)
            }));
        }
        expected
    }

    /// Rounding errors add like a random walk, over k in an element and over n in the check. This
    /// is some tens of their standard deviations, and far below the effect of one missing product.
    fn tolerance(&self) -> f64 {
        let Shape { n, k, alpha, beta, .. } = self.shape;
        let (root_n, root_k) = ((n as f64).sqrt(), (k as f64).sqrt());
        let magnitude = alpha.abs() * root_k + beta.abs();
        root_n * magnitude * (4.0 * (root_k + root_n) * T::SUM_EPSILON + T::STORE_EPSILON)
    }
}

impl<T: Number> Workload for Operands<T> {
    fn reset(&mut self) {
        self.buffers[2].copy_from_slice(&self.first_c);
    }

    fn check(&self) -> Result<()> {
        let (tolerance, storage) = (self.tolerance(), self.shape.storage()[2]);
        for (item, rows) in self.expected.chunks(self.shape.m).enumerate() {
            let at_c = (self.placement.offsets)(item)[2];
            for (row, &expected) in rows.iter().enumerate() {
                let found = self.row_times(2, at_c, &storage, row, &self.weights);
                ensure!(
                    (found - expected).abs() <= tolerance,
                    "row {row} of item {item} has the weighted sum {found}, not {expected}, in {:?}",
                    self.shape
                );
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_passes_a_product_and_fails_each_wrong_element() {
        let shape = Shape { transpose_b: true, alpha: 0.5, beta: 2.0, ..Shape::new(2, 3, 5, 7) };
        let mut operands = Operands::<f32>::new(shape).into_inner();
        assert!(operands.check().is_err());

        let (a, b, c) = operands.slices();
        for (index, c) in c.iter_mut().enumerate() {
            let (row, column) = (index / 5, index / 15 * 5 + index % 5);
            let sum: f32 = (0..7).map(|depth| a[row * 7 + depth] * b[column * 7 + depth]).sum();
            *c = 0.5 * sum + 2.0 * *c;
        }
        operands.check().unwrap();

        for (index, error) in (0..30).flat_map(|index| [(index, 1e-3), (index, f32::NAN)]) {
            let right = operands.slices().2[index];
            operands.slices().2[index] += error;
            assert!(operands.check().is_err(), "element {index}");
            operands.slices().2[index] = right;
        }
    }
}
