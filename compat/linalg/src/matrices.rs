//! The calls: they check shapes, broadcast, and hand a job to the driver.

use std::ptr;

use batchgemm::{Backend, Options, Tensor, TensorMut, TensorRef, companion::Context};

use crate::{
    batch::Batch,
    driver::Compiled,
    error::{Error, Status},
    job::{Goal, Job, Structure},
    lanes::Float,
};

/// `f32` or `f64`. The trait is sealed.
#[expect(private_bounds, reason = "the private supertraits are the seal")]
pub trait Real: Float + Compiled {}

impl Real for f32 {}
impl Real for f64 {}

/// A stack of square matrices `[..., n, n]` with any strides, and how to treat them. Nothing is checked
/// until a result is asked for.
#[derive(Debug)]
#[must_use]
pub struct Matrices<'a, T> {
    a: TensorRef<'a, T>,
    /// Those of a kept factorisation, whose factors are `a`.
    pivots: Option<TensorRef<'a, T>>,
    structure: Structure,
    tolerance: f64,
    options: Options,
    statuses: Option<&'a mut [Status]>,
}

impl<'a, T: Real> Matrices<'a, T> {
    /// General ones, with the default options.
    pub fn new(a: impl Into<TensorRef<'a, T>>) -> Self {
        let (structure, options) = (Structure::General, Options::new());
        Self { a: a.into(), pivots: None, structure, tolerance: 0.0, options, statuses: None }
    }

    /// Says what the matrices are.
    pub fn structure(self, structure: Structure) -> Self {
        Self { structure, ..self }
    }

    /// Above zero, also fails an item whose pivot is not finite, or is what rounding leaves of a zero: at most
    /// `tolerance` times the largest element above it in U. In Cholesky's method, the squares along a row of L are
    /// compared so. A determinant then fails too. Matrices that are given as triangles ignore it.
    ///
    /// It must be under one. The default is zero, as in LAPACK, since rows of very different scales fail this test too.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The instruction set and the cap on threads, and the backend for the products of large matrices.
    /// It keeps what `options` leaves unset.
    pub fn options(self, options: Options) -> Self {
        Self { options: options.or(self.options), ..self }
    }

    /// Short for [`Options::backend`].
    pub fn backend(self, backend: Backend) -> Self {
        self.options(Options::new().backend(backend))
    }

    /// Short for [`Options::threads`].
    pub fn threads(self, threads: usize) -> Self {
        self.options(Options::new().threads(threads))
    }

    /// Asks for a status for each item of the result, in row-major order. An item that fails is then no error.
    pub fn statuses(self, statuses: &'a mut [Status]) -> Self {
        Self { statuses: Some(statuses), ..self }
    }

    /// The `X` of each `A X = B`. `b` is `[..., n, r]`, and its batch axes broadcast with A's. With only
    /// one axis it is a vector that all items share, and the result is `[..., n]`.
    pub fn solve(self, b: impl Into<TensorRef<'a, T>>) -> Call<'a, T> {
        Call { matrices: self, goal: Goal::Solution, b: Some(b.into()) }
    }

    /// The inverses, in full.
    pub fn inverse(self) -> Call<'a, T> {
        self.call(Goal::Inverse)
    }

    /// The lower factor `L` of each `A = L L'`, with zeros above its diagonal. Only the lower triangle of A plays
    /// a part. To solve with it, give it the structure [`Structure::CholeskyFactor`].
    pub fn cholesky(mut self) -> Call<'a, T> {
        if self.structure == Structure::General {
            self.structure = Structure::PositiveDefinite;
        }
        self.call(Goal::Factors)
    }

    /// The determinants. That of a singular matrix is zero, which is no failure unless it was said to be
    /// positive definite. The product of the pivots neither overflows nor underflows on the way.
    pub fn det(self) -> Call<'a, T> {
        self.call(Goal::Determinant)
    }

    /// The sign of each determinant, and the logarithm of its magnitude: for a singular matrix, zero and
    /// minus infinity.
    ///
    /// # Errors
    /// As [`Call::eval`].
    pub fn slogdet(self) -> Result<[Tensor<T>; 2], Error> {
        let call = self.call(Goal::SignAndLog);
        let shape = call.shape()?;
        let [mut signs, mut logs] = [Tensor::zeros(&shape)?, Tensor::zeros(&shape)?];
        call.run(signs.view_mut(), Some(logs.view_mut()))?;
        Ok([signs, logs])
    }

    /// Factors each `P A = L U`, with partial pivoting. With [statuses](Self::statuses), a singular item keeps
    /// its factors, which fail any solve.
    ///
    /// # Errors
    /// As [`Call::eval`], and if the structure is not [`Structure::General`].
    pub fn lu(self) -> Result<Lu<T>, Error> {
        if self.structure != Structure::General || self.pivots.is_some() {
            return Err(Error::Unsupported { reason: "`lu` takes only general matrices" });
        }
        let call = self.call(Goal::Factors);
        let shape = call.shape()?;
        let (mut factors, mut pivots) =
            (Tensor::zeros(&shape)?, Tensor::zeros(&shape[..shape.len() - 1])?);
        call.run(factors.view_mut(), Some(pivots.view_mut()))?;
        Ok(Lu { factors, pivots })
    }

    fn call(self, goal: Goal) -> Call<'a, T> {
        Call { matrices: self, goal, b: None }
    }
}

/// An LU factorisation of each item, to be solved with again.
#[derive(Clone, Debug)]
pub struct Lu<T> {
    factors: Tensor<T>,
    pivots: Tensor<T>,
}

impl<T: Real> Lu<T> {
    /// The matrices that were factored, for [`Matrices::solve`] and the other calls.
    pub fn matrices(&self) -> Matrices<'_, T> {
        Matrices { pivots: Some(self.pivots.view()), ..Matrices::new(&self.factors) }
    }

    /// `[..., n, n]`: U on and above the diagonal, and below it L, whose own diagonal is ones.
    #[must_use]
    pub fn factors(&self) -> &Tensor<T> {
        &self.factors
    }

    /// n for each item in turn. Step k exchanged row k with this one, as in LAPACK, but counted from zero.
    pub fn pivots(&self) -> impl ExactSizeIterator<Item = usize> {
        self.pivots.as_slice().iter().map(|&row| Into::<f64>::into(row) as usize)
    }
}

/// A result that is yet to be computed.
#[derive(Debug)]
#[must_use = "nothing is computed before `eval` or `write_to`"]
pub struct Call<'a, T> {
    matrices: Matrices<'a, T>,
    goal: Goal,
    b: Option<TensorRef<'a, T>>,
}

impl<T: Real> Call<'_, T> {
    /// The shape of the result, for a caller who allocates it.
    ///
    /// # Errors
    /// If A is not square, or B does not fit it.
    pub fn shape(&self) -> Result<Vec<usize>, Error> {
        Ok(self.shapes()?.1)
    }

    /// Computes it into a new tensor.
    ///
    /// # Errors
    /// If the shapes do not fit, an option is not available, or the memory cannot be had; and if an item fails,
    /// unless [statuses](Matrices::statuses) were asked for.
    pub fn eval(self) -> Result<Tensor<T>, Error> {
        let mut result = Tensor::zeros(&self.shape()?)?;
        self.run(result.view_mut(), None)?;
        Ok(result)
    }

    /// Computes it into `out`, which may have any strides, is never read, and so may be uninitialised.
    /// An item that fails is filled with NaN.
    ///
    /// # Errors
    /// As [`Self::eval`], and if `out` does not have the shape of the result.
    pub fn write_to(self, out: TensorMut<'_, T>) -> Result<(), Error> {
        self.run(out, None)
    }

    /// The number of batch axes, and the shape of the result.
    fn shapes(&self) -> Result<(usize, Vec<usize>), Error> {
        let a = self.matrices.a.shape();
        let (batch, n) = match *a {
            [ref batch @ .., rows, cols] if rows == cols => (batch, rows),
            _ => return Err(Error::NotSquare { shape: a.to_vec() }),
        };
        let Some(b) = self.b.as_ref().map(TensorRef::shape) else {
            let is_matrix = matches!(self.goal, Goal::Factors | Goal::Inverse);
            return Ok((batch.len(), if is_matrix { a } else { batch }.to_vec()));
        };
        let refusal = || Error::RightSide { a: a.to_vec(), b: b.to_vec() };
        let (theirs, sides) = b.split_at(b.len().saturating_sub(2));
        let (shorter, longer) =
            if theirs.len() < batch.len() { (theirs, batch) } else { (batch, theirs) };
        let mut shape = longer.to_vec();
        for (len, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
            *len = match (*len, other) {
                (1, len) | (len, 1) => len,
                (len, other) => (len == other).then_some(len).ok_or_else(refusal)?,
            };
        }
        shape.extend(sides);
        (sides.first() == Some(&n)).then_some((longer.len(), shape)).ok_or_else(refusal)
    }

    /// `extra` is there exactly if the goal has a second result, and has its shape.
    fn run(
        self,
        mut out: TensorMut<'_, T>,
        mut extra: Option<TensorMut<'_, T>>,
    ) -> Result<(), Error> {
        let (rank, shape) = self.shapes()?;
        let Self { matrices, goal, b } = self;
        let Matrices { a, pivots, structure, tolerance, options, statuses } = matrices;
        if !(0.0..1.0).contains(&tolerance) {
            return Err(Error::Unsupported {
                reason: "the tolerance must be from zero to under one",
            });
        }
        let (batch, n) = (&shape[..rank], a.shape()[a.shape().len() - 1]);
        if out.shape() != shape {
            return Err(Error::Output { shape: out.shape().to_vec(), expected: shape });
        }
        let is_cholesky = goal == Goal::Factors && extra.is_none();
        if (pivots.is_some() && structure != Structure::General)
            || (is_cholesky && structure != Structure::PositiveDefinite)
        {
            return Err(Error::Unsupported {
                reason: "a triangle or a factor cannot be taken for another kind of matrix",
            });
        }
        let items = batch.iter().fold(1, |items: usize, &len| items.saturating_mul(len));
        if let Some(len) =
            statuses.as_ref().map(|statuses| statuses.len()).filter(|&len| len != items)
        {
            return Err(Error::Statuses { len, items });
        }
        let context = Context::new(options)?;

        let spread = |view: TensorRef<'_, T>, sides: &[usize]| {
            let view = view.broadcast(&[batch, sides].concat())?;
            Ok::<_, Error>((view.as_ptr().cast_mut(), view.strides().to_vec()))
        };
        let written = |view: &mut TensorMut<'_, T>| (view.as_mut_ptr(), view.strides().to_vec());
        let absent = (ptr::null_mut(), Vec::new());
        let operands = [
            spread(a, &[n, n])?,
            b.map_or(Ok(absent.clone()), |b| spread(b, &shape[rank..]))?,
            written(&mut out),
            pivots.map_or(Ok(extra.as_mut().map_or(absent, written)), |pivots| {
                spread(pivots, &[n])
            })?,
        ];
        let statuses = statuses.map_or(ptr::null_mut(), |statuses| {
            statuses.fill(Status::Done);
            statuses.as_mut_ptr()
        });
        if shape.contains(&0) {
            return Ok(());
        }
        let job = Job {
            goal,
            structure,
            is_kept_lu: pivots.is_some(),
            tolerance,
            options,
            context,
            items,
            batch: Batch::new(batch, operands.each_ref().map(|(_, strides)| &strides[..])),
            n,
            cols: if matches!(goal, Goal::Solution | Goal::Inverse) {
                *shape.get(rank + 1).unwrap_or(&1)
            } else {
                0
            },
            origins: operands.each_ref().map(|(origin, _)| *origin),
            strides: operands
                .each_ref()
                .map(|(_, strides)| [rank, rank + 1].map(|axis| *strides.get(axis).unwrap_or(&0))),
            statuses,
        };
        // SAFETY: each operand is a view that is still borrowed, and has the batch's shape. Only `Lu` has pivots.
        unsafe { T::run(&job) }
    }
}
