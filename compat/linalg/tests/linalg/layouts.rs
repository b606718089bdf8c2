//! An item's bits follow from its own elements: not from strides, its neighbours or the threads.

use batchgemm::{Backend, Options, Tensor, TensorMut, TensorRef};
use batchgemm_linalg::{Call, Matrices, Structure, cholesky, det, inverse, lu, slogdet, solve};
use fastrand::Rng;

use crate::matrix::{Matrix, Sample, bits, engines, stacked};

/// Memory for a tensor with its axes in any order, some reversed and some padded.
struct Scrambled<T> {
    buffer: Vec<T>,
    shape: Vec<usize>,
    strides: Vec<isize>,
    offset: usize,
}

impl<T: Sample> Scrambled<T> {
    /// All of it is NaN.
    fn new(shape: &[usize], rng: &mut Rng) -> Self {
        let (mut order, mut strides) =
            (Vec::from_iter((0..shape.len()).rev()), vec![0; shape.len()]);
        // Most often the matrices stay inside.
        let mixed = if rng.bool() { shape.len().min(2) } else { shape.len() };
        rng.shuffle(&mut order[..mixed]);
        let (mut len, mut offset) = (1, 0);
        for axis in order {
            len += usize::from(rng.u8(..4) == 0);
            let is_reversed = rng.u8(..6) == 0;
            strides[axis] = if is_reversed { -(len as isize) } else { len as isize };
            offset += usize::from(is_reversed) * len * (shape[axis] - 1);
            len *= shape[axis];
        }
        Self { buffer: vec![T::nearest(f64::NAN); len], shape: shape.to_vec(), strides, offset }
    }

    fn holding(values: TensorRef<'_, T>, rng: &mut Rng) -> Self {
        let mut copy = Self::new(values.shape(), rng);
        copy.view_mut().copy_from(values).unwrap();
        copy
    }

    fn view(&self) -> TensorRef<'_, T> {
        TensorRef::with_strides(&self.buffer, self.offset, &self.shape, &self.strides).unwrap()
    }

    fn view_mut(&mut self) -> TensorMut<'_, T> {
        TensorMut::with_strides(&mut self.buffer, self.offset, &self.shape, &self.strides).unwrap()
    }
}

fn call<'a, T: Sample>(
    kind: usize,
    a: TensorRef<'a, T>,
    b: TensorRef<'a, T>,
    options: Options,
) -> Call<'a, T> {
    let matrices = Matrices::new(a).options(options);
    match kind {
        0 => matrices.solve(b),
        1 => matrices.structure(Structure::PositiveDefinite).solve(b),
        2 => matrices.structure(Structure::Upper).solve(b),
        3 => matrices.inverse(),
        4 => matrices.cholesky(),
        _ => matrices.det(),
    }
}

fn any_layout<T: Sample>() {
    let rng = &mut Rng::with_seed(1);
    for round in 0..180 {
        let (kind, is_large) = (round % 6, round % 31 == 0);
        let (n, cols) =
            (if is_large { 130 } else { rng.usize(1..19) }, [1, 1, 2, 5, 17, 35][rng.usize(..6)]);
        let batch = [rng.usize(1..4), rng.usize(1..if is_large { 3 } else { 20 })];
        // Against right sides, either may be broadcast along either axis.
        let [of_a, of_b] =
            [(); 2].map(|()| batch.map(|len| if kind < 3 && rng.u8(..4) == 0 { 1 } else { len }));
        let a = Vec::from_iter(
            (0..of_a[0] * of_a[1]).map(|_| Matrix::conditioned(n, 50.0, kind % 3 != 0, rng)),
        );
        let b = Vec::from_iter((0..of_b[0] * of_b[1]).map(|_| Matrix::random([n, cols], rng)));
        let (a, b) = (stacked::<T>(&a), stacked::<T>(&b));
        let a = a.view().reshaped(&[of_a[0], of_a[1], n, n]).unwrap();
        let b = b.view().reshaped(&[of_b[0], of_b[1], n, cols]).unwrap();
        let copies = [a, b].map(|values| Scrambled::holding(values, rng));

        // The functions are the methods with the default options.
        let by_function = match kind {
            0 => Some(solve(a, b)),
            3 => Some(inverse(a)),
            4 => Some(cholesky(a)),
            5 => Some(det(a)),
            _ => None,
        };
        if let Some(found) = by_function {
            let expected = call(kind, a, b, Options::new()).eval().unwrap();
            assert!(bits(found.unwrap().as_slice()) == bits(expected.as_slice()), "round {round}");
        }
        if kind == 5 {
            let expected = Matrices::new(a).threads(1).slogdet().unwrap();
            assert!(slogdet(a).unwrap() == expected, "round {round}");
            let expected = Matrices::new(a).threads(1).lu().unwrap();
            assert!(lu(a).unwrap().factors() == expected.factors(), "round {round}");
        }

        for options in engines(n) {
            let (rows, across) = (of_a[0].max(of_b[0]), of_a[1].max(of_b[1]));
            let alone = Vec::from_iter((0..rows * across).map(|item| {
                let [a, b] = [a, b].map(|all| {
                    let row = all.selected(0, item / across % all.shape()[0]).unwrap();
                    row.selected(0, item % across % all.shape()[1]).unwrap()
                });
                call(kind, a, b, options).eval().unwrap()
            }));
            let mut out = Scrambled::<T>::new(&[&[rows, across], alone[0].shape()].concat(), rng);
            call(kind, copies[0].view(), copies[1].view(), options)
                .write_to(out.view_mut())
                .unwrap();
            let expected = bits(alone.iter().flat_map(Tensor::as_slice));
            assert!(bits(out.view().iter()) == expected, "round {round}, {options:?}");
            let written = out.buffer.iter().filter(|&&x| !Into::<f64>::into(x).is_nan());
            assert_eq!(written.count(), expected.len());
        }
    }
}

#[test]
fn any_strides_and_batch_give_the_bits_of_an_item_alone() {
    any_layout::<f32>();
    any_layout::<f64>();
}

#[test]
fn a_vector_is_shared_by_all_items() {
    let a = TensorRef::new(&[2.0, 0.0, 0.0, 4.0, 0.0, 1.0, 1.0, 0.0], &[2, 2, 2]).unwrap();
    let x = batchgemm_linalg::solve(a, TensorRef::new(&[2.0, 8.0], &[2]).unwrap()).unwrap();
    assert_eq!((x.shape(), x.as_slice()), (&[2, 2][..], &[1.0, 2.0, 8.0, 2.0][..]));
}

#[test]
fn any_number_of_threads_gives_the_same_bits() {
    let rng = &mut Rng::with_seed(2);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    for (items, n) in [(3001, 4), (70, 24), (4, 129), (1, 200)] {
        let a = stacked::<f64>(&Vec::from_iter(
            (0..items).map(|_| Matrix::conditioned(n, 50.0, true, rng)),
        ));
        for kind in [0, 3, 4] {
            let on = |threads| {
                pool.install(|| {
                    call(kind, a.view(), a.view(), Options::new().threads(threads)).eval().unwrap()
                })
            };
            let (one, others) =
                (bits(on(1).as_slice()), [2, 5].map(|threads| bits(on(threads).as_slice())));
            assert!(others.iter().all(|bits| *bits == one), "{items} of {n}, kind {kind}");
        }
    }
}

#[test]
fn later_options_keep_what_they_leave_unset() {
    let a = TensorRef::new(&[2.0_f32], &[1, 1]).unwrap();
    let matrices = Matrices::new(a).backend(Backend::Mkl).options(Options::new()).threads(1);
    assert_eq!(matrices.det().eval().is_ok(), Backend::Mkl.is_available());
}
