//! batchgemm as a contender.

use std::cell::RefCell;

use anyhow::{Context, Result};
use batchgemm::{
    Backend, Element, Error, Isa, Layout, Options, Product, TensorMut, TensorRef, Transpose,
};
use harness::{
    Bench, Case, Contender, InstructionSet, Number, Operands, Outcome, Placement, Timer,
};
use num_complex::Complex;
use peers::{Contested, Shape};

/// An element type that batchgemm multiplies and the harness checks.
pub trait Benched: Element<Scalar: FromReal> + Number {}

impl<T: Element<Scalar: FromReal> + Number> Benched for T {}

/// A type of alpha and beta.
pub trait FromReal: Copy {
    fn from_real(value: f64) -> Self;
}

impl FromReal for f32 {
    fn from_real(value: f64) -> Self {
        value as f32
    }
}

impl FromReal for f64 {
    fn from_real(value: f64) -> Self {
        value
    }
}

impl FromReal for i32 {
    fn from_real(value: f64) -> Self {
        value as i32
    }
}

impl<T: FromReal> FromReal for Complex<T> {
    fn from_real(value: f64) -> Self {
        Self::new(T::from_real(value), T::from_real(0.0))
    }
}

/// Calls the generic function `$function` with the element type that `$case` names.
macro_rules! in_precision {
    ($case:expr, $function:ident($($argument:expr),*)) => {
        match $case.precision {
            harness::Precision::F32 => $function::<f32>($($argument),*),
            harness::Precision::F64 => $function::<f64>($($argument),*),
        }
    };
}
pub(crate) use in_precision;

/// The native backend, with the run's number of threads and instruction set.
pub fn native(bench: &Bench) -> Options {
    let options = Options::new().backend(Backend::Native).threads(bench.threads);
    bench.isa.map_or(options, |forced| options.isa(isa(forced)))
}

pub fn isa(named: InstructionSet) -> Isa {
    match named {
        InstructionSet::Portable => Isa::Portable,
        InstructionSet::Avx2 => Isa::Avx2,
        InstructionSet::Avx512 => Isa::Avx512,
        InstructionSet::Neon => Isa::Neon,
    }
}

pub fn operands<T: Number>(case: &Case) -> RefCell<Operands<T>> {
    RefCell::new(Operands::placed(case.shape, Placement::strided(&case.shape, case.misalignment)))
}

pub fn transposes(shape: &Shape) -> [Transpose; 2] {
    [shape.transpose_a, shape.transpose_b]
        .map(|yes| if yes { Transpose::Yes } else { Transpose::No })
}

pub fn scalars<T: Benched>(shape: &Shape) -> [T::Scalar; 2] {
    [shape.alpha, shape.beta].map(FromReal::from_real)
}

/// The safe strided-batch call for `shape`, with nothing planned beforehand.
pub fn strided_call<T: Benched>(
    options: Options,
    shape: Shape,
) -> impl Fn(&[T], &[T], &mut [T]) -> Result<(), Error> {
    let Shape { batch, m, n, k, .. } = shape;
    let ([transa, transb], [alpha, beta]) = (transposes(&shape), scalars::<T>(&shape));
    let [lda, ldb, ldc] = shape.storage().map(|operand| operand.leading);
    let [bsa, bsb, bsc] = shape.storage().map(|operand| operand.batch_stride);
    #[rustfmt::skip]
    let call = move |a: &[T], b: &[T], c: &mut [T]| batchgemm::gemm_batch_strided_with(
        options, Layout::RowMajor, transa, transb, m, n, k,
        alpha, a, lda, bsa, b, ldb, bsb, beta, c, ldc, bsc, batch,
    );
    call
}

/// [`strided_call`] as a contender.
pub fn strided<'a, T: Benched>(
    name: &str,
    options: Options,
    operands: &'a RefCell<Operands<T>>,
) -> Contender<'a> {
    let call = strided_call(options, operands.borrow().shape);
    Contender::new(name, operands, move |operands| {
        let (a, b, c) = operands.slices();
        call(a, b, c)
    })
}

/// A contender that makes one `call` for each item, given the rest of each buffer from the item on.
pub fn item_by_item<'a, T: Number, E: Into<anyhow::Error>>(
    name: &str,
    operands: &'a RefCell<Operands<T>>,
    call: impl Fn(&[T], &[T], &mut [T]) -> Result<(), E> + 'a,
) -> Contender<'a> {
    let shape = operands.borrow().shape;
    let [bsa, bsb, bsc] = shape.storage().map(|operand| operand.batch_stride);
    Contender::new(name, operands, move |operands| {
        let (a, b, c) = operands.slices();
        (0..shape.batch)
            .try_for_each(|item| call(&a[item * bsa..], &b[item * bsb..], &mut c[item * bsc..]))
    })
}

/// Strided operands as views of three axes, with only the first `items` items.
pub fn views<T: Number>(
    operands: &mut Operands<T>,
    items: usize,
) -> Result<(TensorRef<'_, T>, TensorRef<'_, T>, TensorMut<'_, T>)> {
    let Shape { m, n, k, .. } = operands.shape;
    let storage = operands.shape.storage();
    let strides = storage
        .map(|operand| [operand.batch_stride as isize, operand.row_stride, operand.column_stride]);
    let (a, b, c) = operands.slices();
    Ok((
        TensorRef::with_strides(a, 0, &[items, m, k], &strides[0])?,
        TensorRef::with_strides(b, 0, &[items, k, n], &strides[1])?,
        TensorMut::with_strides(c, 0, &[items, m, n], &strides[2])?,
    ))
}

/// The strided-batch call against every peer, and the name of the kernel that it ran.
pub fn against_peers(bench: &Bench, timer: &Timer, case: &Case) -> Result<(Outcome, String)> {
    fn race<T: Benched + Contested>(
        bench: &Bench,
        timer: &Timer,
        case: &Case,
    ) -> Result<(Outcome, String)> {
        let operands = operands::<T>(case);
        let subject = strided("batchgemm", native(bench), &operands);
        let outcome = timer.race(subject, Operands::peers(&operands, &bench.peers))?;

        let mut operands = operands.borrow_mut();
        let (a, b, c) = views(&mut operands, case.shape.batch)?;
        let [alpha, beta] = scalars::<T>(&case.shape);
        let route = Product::new(a, b).alpha(alpha).beta(beta).options(native(bench)).route(&c)?;
        Ok((
            outcome,
            format!("{}{}", route.kernel(), if route.is_generated() { ", generated" } else { "" }),
        ))
    }
    in_precision!(case, race(bench, timer, case))
}

/// The instruction set that the native backend uses.
pub fn instruction_set(bench: &Bench) -> Result<String> {
    let mut operands = Operands::<f32>::new(Shape::cube(1, 64)).into_inner();
    let (a, b, c) = views(&mut operands, 1)?;
    let route = Product::new(a, b).options(native(bench)).route(&c)?;
    Ok(route.isa().context("the native backend names no instruction set")?.to_string())
}
