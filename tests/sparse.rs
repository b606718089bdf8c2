//! Sparse products: known values, refusals, and random ones against a dense reference.

#[cfg(feature = "rayon")]
#[path = "conformance/harness/helpers.rs"]
mod helpers;
#[path = "conformance/harness/memory.rs"]
mod memory;

use batchgemm::{
    Element, Error, Isa, Operand, Options, TensorMut, TensorRef,
    sparse::{Csr, Product},
};
use fastrand::Rng;
use memory::{Buffer, Placement};

const P: [f32; 4] = [1.0, 2.0, 3.0, 4.0];
/// With unsorted columns, an empty row and a duplicate: `[[1, 2], [0, 0], [0, 7]]`.
const OFFSETS: [u32; 4] = [0, 2, 2, 4];
const COLUMNS: [u32; 4] = [1, 0, 1, 1];
const VALUES: [f32; 4] = [2.0, 1.0, 3.0, 4.0];

fn awkward() -> Csr<'static, f32> {
    Csr::new([3, 2], &OFFSETS, &COLUMNS, &VALUES).unwrap()
}

fn each_isa() -> impl Iterator<Item = Options> {
    let all = [Isa::Portable, Isa::Avx2, Isa::Avx512, Isa::Neon, Isa::Simd128];
    all.into_iter().filter(|isa| isa.is_available()).map(|isa| Options::new().isa(isa))
}

/// Checks what `product` makes of an output that is full of `before`, on each instruction set.
/// NaN matches NaN.
#[track_caller]
fn assert_gives(product: Product<f32>, before: f32, shape: &[usize], expected: &[f32]) {
    for options in each_isa() {
        let mut out = vec![before; expected.len()];
        product.options(options).write_to(TensorMut::new(&mut out, shape).unwrap()).unwrap();
        let same = |(x, y): (&f32, &f32)| x == y || (x.is_nan() && y.is_nan());
        assert!(out.iter().zip(expected).all(same), "{options:?}: {out:?}, not {expected:?}");
    }
}

#[test]
fn unsorted_empty_and_duplicate_entries_in_all_four_products() -> Result<(), Error> {
    let (s, p) = (awkward(), TensorRef::new(&P, &[2, 2])?);
    let tall = TensorRef::new(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], &[3, 2])?;
    let nan = f32::NAN;
    assert_gives(Product::sparse_dense(s, p), nan, &[3, 2], &[7., 10., 0., 0., 21., 28.]);
    assert_gives(Product::sparse_dense(s.transposed(), tall), nan, &[2, 2], &[1., 2., 37., 46.]);
    assert_gives(Product::dense_sparse(tall.transposed(), s), nan, &[2, 2], &[1., 37., 2., 46.]);
    let by_transpose = Product::dense_sparse(p, s.transposed());
    assert_gives(by_transpose, nan, &[2, 3], &[5., 0., 14., 11., 0., 28.]);
    Ok(())
}

#[test]
fn malformed_matrices_are_refused_with_their_cause() {
    let refusal = |rows, offsets: &[u32], columns: &[u32]| {
        let error = Csr::new([rows, 2], offsets, columns, &VALUES).unwrap_err();
        let [offsets, columns] =
            [offsets, columns].map(|list| list.iter().map(|&x| x as usize).collect::<Vec<_>>());
        assert_eq!(Csr::new([rows, 2], &offsets, &columns, &VALUES).unwrap_err(), error);
        error.to_string()
    };
    let cases: [(usize, &[u32], &[u32], &str); 9] = [
        (3, &OFFSETS, &[1, 0, 2, 1], "entry 2 of a sparse matrix, in row 2, has column 2, but"),
        (3, &OFFSETS, &[u32::MAX, 0, 1, 1], "in row 0, has column 4294967295"),
        (3, &[0, 3, 2, 4], &COLUMNS, "offset 2 of a sparse matrix is 2, but must be from 3 to 4"),
        (3, &[0, 9, 9, 4], &COLUMNS, "offset 1 of a sparse matrix is 9, but must be at most 4"),
        (3, &[1, 2, 2, 4], &COLUMNS, "offset 0 of a sparse matrix is 1, but must be 0"),
        (3, &[0, 2, 2, 3], &[1, 0, 1], "end at 3, but it has 3 column indices and 4 values"),
        (3, &OFFSETS, &[1, 0, 1], "end at 4, but it has 3 column indices and 4 values"),
        (2, &OFFSETS, &COLUMNS, "of 2 rows needs one offset more than that, but has 4"),
        (usize::MAX, &[], &COLUMNS, "needs one offset more than that, but has 0"),
    ];
    for (rows, offsets, columns, cause) in cases {
        let message = refusal(rows, offsets, columns);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn products_that_do_not_fit_write_nothing() -> Result<(), Error> {
    let (s, p) = (awkward(), TensorRef::new(&P, &[2, 2])?);
    let refusal = |product: Product<f32>, shape: &[usize]| {
        let mut out = [-1.0; 6];
        let error = product.write_to(TensorMut::new(&mut out, shape).unwrap()).unwrap_err();
        assert_eq!(out, [-1.0; 6]);
        error
    };
    assert_eq!(
        refusal(Product::sparse_dense(s.transposed(), p), &[2, 2]).to_string(),
        "axis 0 of B, of shape [2, 2], does not match A, of shape [2, 3]"
    );
    let error = refusal(Product::dense_sparse(p, s).alpha(0.0), &[2, 2]);
    assert!(matches!(error, Error::ShapeMismatch { .. }), "{error}");
    let error = refusal(Product::sparse_dense(s, p), &[2, 3]);
    assert!(matches!(error, Error::WrongShape { operand: Operand::Output, .. }), "{error}");
    let error = refusal(Product::sparse_dense(s, p.unsqueezed(0)?), &[1, 3, 2]);
    assert!(matches!(error, Error::Rank { operand: Operand::B, .. }), "{error}");
    let error = refusal(Product::dense_sparse(TensorRef::new(&P, &[])?, s), &[2]);
    assert!(matches!(error, Error::Rank { operand: Operand::A, .. }), "{error}");

    let absent = if Isa::Neon.is_available() { Isa::Avx2 } else { Isa::Neon };
    let error = refusal(Product::sparse_dense(s, p).options(Options::new().isa(absent)), &[3, 2]);
    assert!(matches!(error, Error::IsaUnavailable { .. }), "{error}");
    assert!(matches!(Product::sparse_dense(s, p).beta(1.0).eval(), Err(Error::Unsupported { .. })));
    Ok(())
}

#[test]
fn only_stored_entries_take_part_and_none_with_alpha_zero() -> Result<(), Error> {
    // A stored zero at (0, 0), and nothing else.
    let s = Csr::new([2, 2], &[0_u32, 1, 1], &[0], &[0.0])?;
    for (s, n) in [s, s.transposed()].into_iter().flat_map(|s| [1, 3, 150].map(|n| (s, n))) {
        let nans = vec![f32::NAN; 2 * n];
        let product = Product::sparse_dense(s, TensorRef::new(&nans, &[2, n])?).beta(2.0);
        let expected = [vec![f32::NAN; n], vec![6.0; n]].concat();
        assert_gives(product, 3.0, &[2, n], &expected);
        assert_gives(product.alpha(f32::INFINITY), 3.0, &[2, n], &expected);
        assert_gives(product.alpha(0.0), 3.0, &[2, n], &vec![6.0; 2 * n]);
        assert_gives(product.alpha(0.0).beta(0.0), f32::NAN, &[2, n], &vec![0.0; 2 * n]);
    }
    Ok(())
}

/// One running sum of these would be off by 1%, and one of ones would stall at 2^24.
#[test]
#[cfg_attr(miri, ignore = "too large")]
fn long_rows_and_long_columns_keep_their_digits() -> Result<(), Error> {
    const TERMS: usize = 1 << 20;
    let (len, tenths) = (TERMS as u32, vec![0.1_f32; TERMS + 1]);
    // Each has a short sum beside its long one.
    let (zeros, in_one_row) = (vec![0; TERMS + 1], [0, len, len + 1]);
    let (mut columns, in_each_row) = (zeros.clone(), Vec::from_iter(0..=len + 1));
    columns[TERMS / 3] = 1;
    let matrices = [
        Csr::new([2, 1], &in_one_row, &zeros, &tenths)?,
        Csr::new([TERMS + 1, 2], &in_each_row, &columns, &tenths)?.transposed(),
        Csr::new([2, 2], &in_one_row, &columns, &tenths)?.transposed(),
    ];
    for s in matrices {
        for (n, strides) in [(1, [0, 1]), (2, [0, 1]), (9, [0, 1]), (2, [0, 0])] {
            let ones = TensorRef::with_strides(&[1.0; 9], 0, &[s.shape()[1], n], &strides)?;
            for options in each_isa() {
                let mut out = vec![1.0; 2 * n];
                let product = Product::sparse_dense(s, ones).beta(2.0).options(options);
                product.write_to(TensorMut::new(&mut out, &[2, n])?)?;
                let is_near = |sum: &f32| (sum / (0.1 * TERMS as f32 + 2.0) - 1.0).abs() < 1e-4;
                assert!(out[..n].iter().all(is_near), "{s:?}, {options:?}: {out:?}");
                assert_eq!(out[n..], vec![2.1; n], "{s:?}, {options:?}");
            }
        }
    }
    Ok(())
}

/// Integers show an entry that is taken twice, or not at all, where blocks meet.
#[test]
#[cfg_attr(miri, ignore = "too large")]
fn blocks_of_a_long_sum_take_each_entry_once() -> Result<(), Error> {
    let mut random = Rng::with_seed(3);
    let (rows, n) = (20_000, 70);
    let ends =
        (0..rows).scan(0, |end, _| Some(*end + random.usize(..4)).inspect(|next| *end = *next));
    let offsets = Vec::from_iter([0].into_iter().chain(ends));
    let columns = Vec::from_iter((0..offsets[rows]).map(|_| random.usize(..3) * random.usize(..2)));
    let mut small = |len| Vec::from_iter((0..len).map(|_| f32::from(random.i8(-3..4))));
    let (values, dense) = (small(columns.len()), small(rows * n));
    let s = Csr::new([rows, 3], &offsets, &columns, &values)?.transposed();
    for strides in [[n, 1], [1, rows]] {
        let mut expected = vec![0.0; 3 * n];
        for (row, col) in (0..rows).flat_map(|row| (0..n).map(move |col| (row, col))) {
            for entry in offsets[row]..offsets[row + 1] {
                expected[columns[entry] * n + col] +=
                    values[entry] * dense[row * strides[0] + col * strides[1]];
            }
        }
        let d =
            TensorRef::with_strides(&dense, 0, &[rows, n], &strides.map(|stride| stride as isize))?;
        assert_gives(Product::sparse_dense(s, d), f32::NAN, &[3, n], &expected);
    }
    Ok(())
}

#[cfg(target_pointer_width = "64")]
#[test]
fn a_column_past_u32_against_a_broadcast_matrix() -> Result<(), Error> {
    let columns = [(1_usize << 40) - 1];
    let s = Csr::new([1, 1 << 40], &[0, 1], &columns, &[3.0])?;
    for (stride, expected) in [(1, [3.0, 6.0]), (2, [3.0, 9.0])] {
        let d = TensorRef::with_strides(&P, 0, &[1 << 40, 2], &[0, stride])?;
        assert_gives(Product::sparse_dense(s, d), f32::NAN, &[1, 2], &expected);
    }
    Ok(())
}

/// A pass over D for the empty rows of S, or over those rows for each of D's, would never end.
#[cfg(target_pointer_width = "64")]
#[test]
#[cfg_attr(miri, ignore = "too large")]
fn dense_times_a_nearly_empty_matrix_takes_no_pass_over_its_rows() -> Result<(), Error> {
    let (m, k) = (1 << 19, 1 << 23);
    let offsets = Vec::from_iter((0..=k).map(|row| u32::from(row > 1000)));
    let s = Csr::new([k, 1], &offsets, &[0], &[3.0])?;
    let values = Vec::from_iter((0..2 * m + k).map(|index| (index % 5) as f32));
    for step in [1, 2] {
        let d = TensorRef::with_strides(&values, 0, &[m, k], &[step as isize, 1])?;
        let expected = Vec::from_iter((0..m).map(|row| 3.0 * values[row * step + 1000]));
        assert_gives(Product::dense_sparse(d, s), f32::NAN, &[m, 1], &expected);
    }
    Ok(())
}

/// A Gaussian integer. The real element types ignore its imaginary part.
type Exact = [i64; 2];

fn add_product([re, im]: Exact, x: Exact, y: Exact) -> Exact {
    [re + x[0] * y[0] - x[1] * y[1], im + x[0] * y[1] + x[1] * y[0]]
}

trait Sample: Element {
    const IS_COMPLEX: bool = false;
    /// Wrapped, or rounded once.
    fn element(value: Exact) -> Self;
    fn scalar(value: Exact) -> Self::Scalar;
    /// What must not be read: NaN, where there is one.
    fn poison() -> Self;
}

macro_rules! sample {
    ($($(#[$cfg:meta])? $name:ident: $type:ty = |$value:ident| $element:expr, $scalar:expr, $poison:expr $(, $complex:literal)?;)+) => {$(
        $(#[$cfg])?
        mod $name {
            impl super::Sample for $type {
                $(const IS_COMPLEX: bool = $complex;)?
                fn element($value: super::Exact) -> Self { $element }
                fn scalar($value: super::Exact) -> Self::Scalar { $scalar }
                fn poison() -> Self { $poison }
            }

            #[test]
            fn random_products_match_a_dense_reference() {
                super::compare_with_dense::<$type>();
            }
        }
    )+};
}

sample! {
    for_f32: f32 = |x| x[0] as _, x[0] as _, Self::NAN;
    for_f64: f64 = |x| x[0] as _, x[0] as _, Self::NAN;
    for_u8: u8 = |x| x[0] as _, x[0] as _, 77;
    for_i64: i64 = |x| x[0], x[0], 77;
    #[cfg(feature = "half")]
    for_f16: half::f16 = |x| Self::from_f32(x[0] as _), x[0] as _, Self::NAN;
    #[cfg(feature = "half")]
    for_bf16: half::bf16 = |x| Self::from_f32(x[0] as _), x[0] as _, Self::NAN;
    #[cfg(feature = "complex")]
    for_c32: num_complex::Complex<f32> =
        |x| Self::new(x[0] as _, x[1] as _), Self::element(x), Self::new(f32::NAN, f32::NAN), true;
}

/// Where a matrix lies in a buffer: by rows or by columns, with gaps, reversed or repeated.
#[derive(Debug)]
struct Layout {
    shape: [usize; 2],
    strides: [isize; 2],
    offset: usize,
    len: usize,
}

impl Layout {
    fn random(random: &mut Rng, shape: [usize; 2], may_repeat: bool) -> Self {
        let inner = random.usize(..2);
        let mut strides = [if random.u8(..6) == 0 { 2 } else { 1 }; 2];
        strides[1 - inner] *= shape[inner].max(1) + random.usize(..2);
        if may_repeat && random.u8(..8) == 0 {
            strides[random.usize(..2)] = 0;
        }
        let mut layout = Self { shape, strides: [0; 2], offset: 0, len: 1 };
        for (axis, stride) in strides.into_iter().enumerate() {
            let (extent, reversed) = (shape[axis].saturating_sub(1) * stride, random.u8(..6) == 0);
            layout.strides[axis] = if reversed { -(stride as isize) } else { stride as isize };
            layout.offset += if reversed { extent } else { 0 };
            layout.len += extent;
        }
        layout
    }

    fn at(&self, row: usize, col: usize) -> usize {
        let distance = row as isize * self.strides[0] + col as isize * self.strides[1];
        self.offset.wrapping_add_signed(distance)
    }
}

/// One product `S D` or `S' D`, without its numbers. `D S` and `D S'` are their transposes.
struct Structure {
    shape: [usize; 2],
    offsets: Vec<usize>,
    columns: Vec<usize>,
    transposed: bool,
    dense: Layout,
    out: Layout,
}

impl Structure {
    fn random(random: &mut Rng, [rows, cols, n, per_row]: [usize; 4], transposed: bool) -> Self {
        let (mut offsets, mut columns) = (vec![0], Vec::new());
        for _ in 0..rows {
            // With none asked for, a rare row has some.
            let is_empty = if per_row == 0 { random.u8(..30) > 0 } else { random.u8(..5) == 0 };
            let len = if cols == 0 || is_empty { 0 } else { random.usize(..=2 * per_row.max(2)) };
            columns.extend((0..len).map(|_| random.usize(..cols)));
            offsets.push(columns.len());
        }
        let [m, k] = if transposed { [cols, rows] } else { [rows, cols] };
        let (dense, out) =
            (Layout::random(random, [k, n], true), Layout::random(random, [m, n], false));
        Self { shape: [rows, cols], offsets, columns, transposed, dense, out }
    }

    /// Runs it with either type of index, and from either side.
    fn run<T: Element>(
        &self,
        random: &mut Rng,
        [values, dense]: [&[T]; 2],
        [alpha, beta]: [T::Scalar; 2],
        options: Options,
        out: &mut [T],
    ) -> Result<(), Error> {
        let narrow = [&self.offsets, &self.columns]
            .map(|indices| indices.iter().map(|&index| index as u32).collect::<Vec<_>>());
        let s = match random.bool() {
            true => Csr::new(self.shape, &narrow[0], &narrow[1], values)?,
            false => Csr::new(self.shape, &self.offsets, &self.columns, values)?,
        };
        let s = if self.transposed { s.transposed() } else { s };
        let mut d = TensorRef::with_strides(
            dense,
            self.dense.offset,
            &self.dense.shape,
            &self.dense.strides,
        )?;
        let mut out =
            TensorMut::with_strides(out, self.out.offset, &self.out.shape, &self.out.strides)?;
        if d.shape()[1] == 1 && random.bool() {
            (d, out) = (d.selected(1, 0)?, out.selected(1, 0)?);
        }
        let (product, out) = match random.bool() {
            true => (Product::sparse_dense(s, d), out),
            false => (Product::dense_sparse(d.transposed(), s.transposed()), out.transposed()),
        };
        assert_eq!(product.shape()?, out.shape());
        product.alpha(alpha).beta(beta).options(options).write_to(out)
    }

    /// The sparse operand as a dense matrix, transposed if it is used so.
    fn densified(&self, values: &[Exact]) -> Vec<Vec<Exact>> {
        let mut matrix = vec![vec![[0; 2]; self.dense.shape[0]]; self.out.shape[0]];
        for (row, ends) in self.offsets.windows(2).enumerate() {
            let entries = ends[0]..ends[1];
            for (&col, &value) in self.columns[entries.clone()].iter().zip(&values[entries]) {
                let sum =
                    if self.transposed { &mut matrix[col][row] } else { &mut matrix[row][col] };
                *sum = add_product(*sum, value, [1, 0]);
            }
        }
        matrix
    }
}

/// Rows and columns of S, columns of D, and entries in a row. Past the sizes from which a product
/// takes a compact copy, several panels, several windows of rows, and no panel at all; and mostly empty.
const LARGE: [[usize; 4]; 10] = [
    [70, 9, 600, 8],
    [3, 1100, 70, 12_000],
    [150, 140, 131, 40],
    [2, 70_000, 33, 9],
    [2, 70_000, 2, 60_000],
    [4000, 3, 1, 20],
    [900, 1, 33, 0],
    [900, 40, 1, 0],
    [500, 9, 70, 0],
    [300, 20, 19, 0],
];

/// The numbers are small and whole, so every sum is exact whatever its order.
fn compare_with_dense<T: Sample>() {
    let (small, large) = if cfg!(miri) { (8, &LARGE[..0]) } else { (600, &LARGE[..]) };
    let mut random = Rng::with_seed(1);
    let mut sizes: Vec<_> =
        (0..small).map(|_| [12, 12, 12, 6].map(|limit| random.usize(..limit))).collect();
    sizes.iter_mut().step_by(2).for_each(|size| size[2] = random.usize(..300));
    sizes.extend(large.iter().flat_map(|&size| [size; 4]));

    for (case, size) in sizes.into_iter().enumerate() {
        let transposed = if case < small { random.bool() } else { case % 2 == 0 };
        let product = Structure::random(&mut random, size, transposed);
        let mut numbers = |len| -> Vec<Exact> {
            let imaginary = i64::from(T::IS_COMPLEX);
            (0..len).map(|_| [random.i64(-3..=3), imaginary * random.i64(-1..=1)]).collect()
        };
        let [values, dense, before, scalars] =
            [product.columns.len(), product.dense.len, product.out.len, 2].map(&mut numbers);
        let elements = |exact: &[Exact]| exact.iter().map(|&x| T::element(x)).collect::<Vec<_>>();
        let (alpha, beta) = (scalars[0], if random.bool() { scalars[1] } else { [0; 2] });

        // The gaps of the output must stay as they are.
        let (mut start, mut expected) = (elements(&before), elements(&before));
        for (row, factors) in product.densified(&values).iter().enumerate() {
            for col in 0..size[2] {
                let sum = factors.iter().enumerate().fold([0; 2], |sum, (step, &factor)| {
                    add_product(sum, factor, dense[product.dense.at(step, col)])
                });
                let at = product.out.at(row, col);
                expected[at] =
                    T::element(add_product(add_product([0; 2], alpha, sum), beta, before[at]));
                if beta == [0; 2] {
                    start[at] = T::poison();
                }
            }
        }

        let places = [Placement::Heap, Placement::AfterFence, Placement::BeforeFence];
        let place = places[if cfg!(miri) { 0 } else { case % 3 }];
        let [values, dense] = [values, dense].map(|exact| Buffer::new(&elements(&exact), place));
        for options in each_isa() {
            let mut out = Buffer::new(&start, place);
            let scalars = [alpha, beta].map(T::scalar);
            product.run(&mut random, [&values, &dense], scalars, options, &mut out).unwrap();
            let wrong = out.iter().zip(&expected).position(|(found, expected)| found != expected);
            assert_eq!(wrong, None, "case {case}, {size:?}, {options:?}, {:?}", product.out);
        }
    }
}

#[cfg(feature = "rayon")]
#[test]
#[cfg_attr(miri, ignore = "only large products are split")]
#[cfg_attr(target_family = "wasm", ignore = "there are no threads")]
fn any_number_of_threads_gives_the_same_bits() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(7).build().unwrap();
    let mut random = Rng::with_seed(2);
    let sizes = [
        [900, 300, 45, 30],
        [3, 1100, 200, 12_000],
        [9000, 40_000, 20, 3],
        [9000, 50, 1, 20],
        [20_000, 900, 100, 0],
    ];
    let mut compare = |size, case| {
        let product = Structure::random(&mut random, size, case % 2 == 0);
        let [values, dense, before] = [product.columns.len(), product.dense.len, product.out.len]
            .map(|len| (0..len).map(|_| random.f32() - 0.5).collect::<Vec<_>>());
        for options in each_isa() {
            let mut bits = |threads| {
                let (mut out, options) = (before.clone(), options.threads(threads));
                product.run(&mut random, [&values, &dense], [0.7, 0.3], options, &mut out).unwrap();
                out.into_iter().map(f32::to_bits).collect::<Vec<_>>()
            };
            let alone = bits(1);
            for threads in [2, 3, 7] {
                assert!(
                    bits(threads) == alone,
                    "{size:?}, case {case}, {options:?}, {threads} threads"
                );
            }
        }
    };
    for size in sizes {
        // Not every case: a narrow scatter stays on one thread.
        pool.install(|| helpers::with_helpers(|| (0..8).for_each(|case| compare(size, case))));
    }
}
