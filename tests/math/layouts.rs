//! Any strides, broadcasting, working in place and threads, against plain loops.

use batchgemm::math::{self, InPlace};
use batchgemm::{Error, TensorMut, TensorRef};

use crate::helpers::with_helpers;
use crate::support::{
    Real, along, assert_within, engines, for_both_types, statistics, unary, uniform, with_threads,
};

for_both_types!(
    maps_follow_any_strides,
    reductions_follow_any_strides,
    permutations_of_any_rank,
    threads_change_no_bit
);

/// Runs that are short, that end inside a vector, and that pass a block or a task.
pub const SHAPES: [[usize; 3]; 10] = [
    [1, 1, 1],
    [2, 0, 3],
    [40, 7, 3],
    [3, 5, 37],
    [2, 1, 1100],
    [70, 2, 9],
    [1100, 1, 2],
    [3, 70, 90],
    [4, 9, 23],
    [2, 307, 5],
];

/// Where a tensor lies in a buffer.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub shape: [usize; 3],
    strides: [isize; 3],
    offset: usize,
    pub buffer_len: usize,
}

impl Layout {
    /// Dense, padded, reversed, stepped and permuted ones.
    pub fn all(shape: [usize; 3]) -> [Self; 6] {
        [
            Self::new(shape, [2, 1, 0], [1, 1, 1], 0),
            Self::new(shape, [2, 1, 0], [1, 1, 1], 3),
            Self::new(shape, [2, 1, 0], [-1, -1, -1], 0),
            Self::new(shape, [2, 1, 0], [1, -1, 2], 0),
            Self::new(shape, [0, 1, 2], [1, 1, 1], 0),
            Self::new(shape, [1, 2, 0], [-2, 1, -1], 1),
        ]
    }

    fn new(shape: [usize; 3], inner_first: [usize; 3], steps: [isize; 3], padding: usize) -> Self {
        let mut layout = Self { shape, strides: [0; 3], offset: 0, buffer_len: 1 };
        for axis in inner_first {
            let stride = layout.buffer_len * steps[axis].unsigned_abs();
            layout.strides[axis] = stride as isize * steps[axis].signum();
            if steps[axis] < 0 {
                layout.offset += stride * shape[axis].saturating_sub(1);
            }
            layout.buffer_len = stride * shape[axis] + padding;
        }
        layout
    }

    pub fn view<T>(self, buffer: &[T]) -> Result<TensorRef<'_, T>, Error> {
        TensorRef::with_strides(buffer, self.offset, &self.shape, &self.strides)
    }

    pub fn view_mut<T>(self, buffer: &mut [T]) -> Result<TensorMut<'_, T>, Error> {
        TensorMut::with_strides(buffer, self.offset, &self.shape, &self.strides)
    }

    /// Where each element lies, in row-major order.
    fn positions(self) -> Result<Vec<usize>, Error> {
        let places: Vec<usize> = (0..self.buffer_len).collect();
        Ok(self.view(&places)?.iter().copied().collect())
    }
}

/// `shape`, with length one for the axes whose bits are set.
fn collapsed(shape: [usize; 3], axes: usize) -> [usize; 3] {
    [0, 1, 2].map(|axis| if axes >> axis & 1 == 1 { 1 } else { shape[axis] })
}

fn maps_follow_any_strides<T: Real>() -> Result<(), Error> {
    let (engines, mut case) = (engines(), 0);
    for shape in SHAPES {
        for (out, axes) in Layout::all(shape).into_iter().flat_map(|l| (0..8).map(move |a| (l, a)))
        {
            for (index, x_layout) in Layout::all(collapsed(shape, axes)).into_iter().enumerate() {
                case += 1;
                let options = engines[case % engines.len()];
                let y_layout = Layout::all(shape)[(index + axes) % 6];
                let x = uniform::<T>(x_layout.buffer_len, 2.0);
                let y = uniform::<T>(y_layout.buffer_len, 3.0);
                let (x, y) = (x_layout.view(&x)?, y_layout.view(&y)?);

                // The whole buffer is compared, so a write into a gap shows.
                let mut found = uniform::<T>(out.buffer_len, 5.0);
                let mut expected = found.clone();
                let pairs = x.broadcast(&shape)?.iter().zip(y.iter());
                for (place, (&x, &y)) in out.positions()?.into_iter().zip(pairs) {
                    let left = x - y - x;
                    expected[place] = (y - left) * (y - left);
                }
                let mut view = out.view_mut(&mut found)?;
                math::sub(x, y).options(options).write_to(view.view_mut())?;
                math::sub(InPlace, x).options(options).write_to(view.view_mut())?;
                math::sub(y, InPlace).options(options).write_to(view.view_mut())?;
                math::mul(InPlace, InPlace).options(options).write_to(view)?;
                assert_within(0, &found, &expected, (x_layout, y_layout, out, options));
            }
        }
    }
    Ok(())
}

/// The lines of a tensor along `axis`, or all its elements as one.
fn lines<T: Real>(x: TensorRef<T>, axis: Option<usize>) -> Result<Vec<Vec<f64>>, Error> {
    let order = match axis {
        Some(0) => [1, 2, 0],
        Some(1) => [0, 2, 1],
        _ => [0, 1, 2],
    };
    let elements: Vec<f64> = x.permuted(&order)?.iter().filter_map(T::to_f64).collect();
    let len = axis.map_or(elements.len(), |axis| x.shape()[axis]);
    Ok(elements.chunks(len).map(<[f64]>::to_vec).collect())
}

fn reductions_follow_any_strides<T: Real>() -> Result<(), Error> {
    let (engines, mut case) = (engines(), 0);
    for shape in SHAPES.into_iter().filter(|shape| !shape.contains(&0)) {
        let repeating = [1, 4].map(|axes| Layout::all(collapsed(shape, axes))[0]);
        for layout in Layout::all(shape).into_iter().chain(repeating) {
            // Near one, so that products stay in range and sums do not cancel.
            let buffer: Vec<T> =
                uniform::<T>(layout.buffer_len, 0.004).into_iter().map(|x| x + T::one()).collect();
            let x = layout.view(&buffer)?.broadcast(&shape)?;
            for axis in [None, Some(0), Some(1), Some(2)] {
                let lines = lines(x, axis)?;
                for (name, call, plain) in statistics::<T>() {
                    case += 1;
                    let kept = collapsed(shape, axis.map_or(7, |axis| 1 << axis));
                    let (out, options) =
                        (Layout::all(kept)[case % 6], engines[case % engines.len()]);
                    let mut found = vec![T::of(-7.0); out.buffer_len];
                    let mut expected = found.clone();
                    for (place, line) in out.positions()?.into_iter().zip(&lines) {
                        expected[place] = T::of(plain(line));
                    }
                    let reduction = along(call(x), axis).keep_dims().options(options);
                    reduction.write_to(out.view_mut(&mut found)?)?;
                    // In `f64` the plain loop has an error of its own, which grows with the line.
                    let limit = if size_of::<T>() == 4 { 1 } else { 4 + lines[0].len() as u64 };
                    assert_within(limit, &found, &expected, (name, layout, axis, options));
                }
            }
        }
    }
    Ok(())
}

/// Short axes in drawn orders, whose blocks span several loops. The values are whole, so sums are exact.
fn permutations_of_any_rank<T: Real>() -> Result<(), Error> {
    let mut random = fastrand::Rng::with_seed(1);
    for case in 0..300 {
        let mut shape = vec![random.usize(1..3000)];
        while shape.len() < 2 + case % 7 {
            let room = 40_000 / shape.iter().product::<usize>();
            shape.push(random.choice([2, 2, 3, 4, 5, 17, 70]).unwrap().min(room));
        }
        random.shuffle(&mut shape);
        let count: usize = shape.iter().product();
        let [x_strides, y_strides, out_strides] = [(); 3].map(|()| {
            let (mut order, mut strides) = (Vec::from_iter(0..shape.len()), vec![0; shape.len()]);
            random.shuffle(&mut order);
            order.into_iter().fold(1, |stride, axis| {
                strides[axis] = stride as isize;
                stride * shape[axis]
            });
            strides
        });
        let values = Vec::from_iter((0..count).map(|_| T::of(random.i8(..).into())));
        let x = TensorRef::with_strides(&values, 0, &shape, &x_strides)?;
        let y = TensorRef::with_strides(&values, 0, &shape, &y_strides)?;
        let what = (&shape, &x_strides, &y_strides, &out_strides);

        let mut found = vec![T::nan(); count];
        let mut out = TensorMut::with_strides(&mut found, 0, &shape, &out_strides)?;
        math::sub(x, y).write_to(out.view_mut())?;
        assert!(
            out.view().iter().copied().eq(x.iter().zip(y.iter()).map(|(&x, &y)| x - y)),
            "{what:?}"
        );

        let axis = random.usize(..shape.len());
        let order = Vec::from_iter((0..shape.len()).filter(|&other| other != axis).chain([axis]));
        let lines = Vec::from_iter(x.permuted(&order)?.iter().copied());
        let sum = |line: &[T]| line.iter().fold(T::zero(), |sum, &x| sum + x);
        let place = |line: &[T]| {
            (0..line.len()).fold(0, |best, at| if line[at] > line[best] { at } else { best })
        };
        let each = || lines.chunks(shape[axis]);
        assert_eq!(
            math::sum(x).along(axis).eval()?.as_slice(),
            Vec::from_iter(each().map(sum)),
            "{what:?}"
        );
        assert_eq!(
            math::argmax(x).along(axis).eval()?.as_slice(),
            Vec::from_iter(each().map(place)),
            "{what:?}"
        );
        assert_eq!(math::sum(x).item()?, sum(&lines), "{what:?}");
        assert_eq!(math::argmax(x).item()?, place(&Vec::from_iter(x.iter().copied())), "{what:?}");

        math::softmax(x).along(axis).write_to(out.view_mut())?;
        let expected =
            math::softmax(TensorRef::new(&lines, &[count / shape[axis], shape[axis]])?).eval()?;
        assert!(out.view().permuted(&order)?.iter().eq(expected.as_slice()), "{what:?}");
    }
    Ok(())
}

fn threads_change_no_bit<T: Real>() -> Result<(), Error> {
    // One long line, a few long ones either way, and many short ones either way.
    let shapes = [[1, 1, 700_001], [1, 2, 350_003], [1, 40_001, 19], [3, 401, 601]];
    let buffer = uniform::<T>(770_000, 1.0);
    with_threads(|| {
        for (shape, options) in shapes.into_iter().zip(engines().into_iter().rev().cycle()) {
            let x = TensorRef::new(&buffer, &shape)?;
            for (name, _, call, _) in unary::<T>() {
                let serial = call(x.into()).options(options.threads(1)).eval()?;
                let shared = || call(x.into()).options(options.threads(5)).eval();
                // Negation and the like round nothing, and leave no sign of who did them.
                let shared = if name == "exp" { with_helpers(shared) } else { shared() }?;
                assert_within(0, shared.as_slice(), serial.as_slice(), (name, shape));
            }
            let norm = |threads| math::norm(x, T::of(3.0)).options(options.threads(threads)).item();
            assert!(with_helpers(|| norm(5))? == norm(1)?, "{shape:?}");
            let near_one = math::add_scaled(T::one(), T::of(1e-3), x).eval()?;
            let product = math::prod(&near_one);
            for axis in [None, Some(1), Some(2)] {
                for reduction in [math::sum(x), math::max(x), math::norm(x, T::of(2.0)), product] {
                    let run =
                        |threads| along(reduction, axis).options(options.threads(threads)).eval();
                    let serial = run(1)?;
                    for threads in [2, 5] {
                        assert_within(
                            0,
                            run(threads)?.as_slice(),
                            serial.as_slice(),
                            (reduction, axis),
                        );
                    }
                }
            }
        }
        Ok(())
    })
}

#[test]
fn ranks_from_zero_to_eight() -> Result<(), Error> {
    let scalar = math::add(1.0, 2.0).eval()?;
    assert_eq!((scalar.shape(), math::max(scalar.view()).item()?), (&[][..], 3.0));

    let values: Vec<f64> = (0..256).map(f64::from).collect();
    let x = TensorRef::new(&values, &[2; 8])?.permuted(&[7, 6, 5, 4, 3, 2, 1, 0])?;
    let reversed_bits: Vec<f64> = (0..=255_u8).map(|i| -f64::from(i.reverse_bits())).collect();
    assert_eq!(math::neg(x).eval()?.as_slice(), reversed_bits);
    let least = math::min(x).along(7).eval()?;
    assert_eq!(least.view(), x.selected(7, 0)?);
    Ok(())
}
