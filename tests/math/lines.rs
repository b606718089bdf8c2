//! Normalisations, `argmax` and casts: any strides and threads against plain loops, and extremes.

use batchgemm::math::{self, Argument, InPlace, Normalization};
use batchgemm::{Error, TensorMut, TensorRef};

use crate::layouts::{Layout, SHAPES};
use crate::support::{Real, engines, for_both_types, uniform, vector, with_threads};

for_both_types!(
    normalisations_follow_any_strides,
    norms_keep_their_range,
    a_line_among_many_has_its_own_bits,
    argmax_finds_the_first
);

/// A call, and its definition on one line.
type Norm<T> = (fn(Argument<T>) -> Normalization<T>, fn(&[f64]) -> Vec<f64>);

fn norms<T: Real>() -> [Norm<T>; 3] {
    fn over_deviation(x: &[f64], centre: f64) -> Vec<f64> {
        let square = x.iter().map(|x| (x - centre).powi(2)).sum::<f64>() / x.len() as f64;
        x.iter().map(|x| (x - centre) / (square + 0.25).sqrt()).collect()
    }
    [
        (
            |x| math::softmax(x),
            |x| {
                let total: f64 = x.iter().map(|x| x.exp()).sum();
                x.iter().map(|x| x.exp() / total).collect()
            },
        ),
        (
            |x| math::layer_norm(x, T::of(0.25)),
            |x| over_deviation(x, x.iter().sum::<f64>() / x.len() as f64),
        ),
        (|x| math::rms_norm(x, T::of(0.25)), |x| over_deviation(x, 0.0)),
    ]
}

/// The lines of `x` along `axis`, in the row-major order of the other axes.
fn lines<T: Real>(x: TensorRef<T>, axis: usize) -> Result<Vec<Vec<f64>>, Error> {
    let x = x.permuted(&[[1, 2, 0], [0, 2, 1], [0, 1, 2]][axis])?;
    let values = Vec::from_iter(x.iter().map(|x| x.to_f64().unwrap()));
    Ok(values.chunks(x.shape()[2].max(1)).map(<[_]>::to_vec).collect())
}

fn normalisations_follow_any_strides<T: Real>() -> Result<(), Error> {
    let (engines, epsilon) = (engines(), T::epsilon().to_f64().unwrap());
    for (turn, (shape, axis)) in
        SHAPES.into_iter().flat_map(|shape| [0, 1, 2].map(|axis| (shape, axis))).enumerate()
    {
        let (count, options) = (shape.iter().product(), engines[turn % engines.len()]);
        let (data, extras) = (uniform::<T>(count, 3.0), uniform::<T>(count + shape[2], 1.0));
        let (x, bias) = (TensorRef::new(&data, &shape)?, vector(&extras[count..]));
        let weight =
            TensorRef::new(&extras, &[shape[2], shape[1], shape[0]])?.permuted(&[2, 1, 0])?;
        for (call, definition) in norms::<T>() {
            let bare = call(x.into()).along(axis).options(options.threads(1)).eval()?;
            for (line, found) in lines(x, axis)?.iter().zip(lines(bare.view(), axis)?) {
                let expected = definition(line);
                let peak = expected.iter().fold(0.0, |peak: f64, y| peak.max(y.abs()));
                let error = found.iter().zip(expected).map(|(found, y)| (found - y).abs());
                // The plain sums of the definition round too.
                let tolerance = (6.0 * epsilon + (line.len() as f64 + 4.0) * f64::EPSILON) * peak;
                assert!(
                    error.into_iter().all(|error| error <= tolerance),
                    "{shape:?} along {axis}: {line:?}"
                );
            }
            let full = math::add(&math::mul(&bare, weight).eval()?, bias).eval()?;
            let layouts = Layout::all(shape);
            for (from, to) in layouts.into_iter().zip(layouts.into_iter().cycle().skip(turn)) {
                let [mut source, mut target] =
                    [from, to].map(|layout| vec![T::of(99.0); layout.buffer_len]);
                from.view_mut(&mut source)?.copy_from(x)?;
                let finish = |call: Normalization<T>, out: TensorMut<T>| {
                    let call = call.along(axis).weight(weight).bias(bias).options(options);
                    with_threads(|| call.write_to(out))
                };
                finish(call(from.view(&source)?.into()), to.view_mut(&mut target)?)?;
                finish(call(InPlace.into()), from.view_mut(&mut source)?)?;
                for (layout, buffer) in [(from, source), (to, target)] {
                    assert!(
                        layout.view(&buffer)? == full.view(),
                        "{from:?} to {to:?} along {axis}"
                    );
                    assert_eq!(buffer.iter().filter(|&&x| x != T::of(99.0)).count(), count);
                }
            }
        }
    }
    Ok(())
}

fn norms_keep_their_range<T: Real>() -> Result<(), Error> {
    let (zero, one, least) = (T::zero(), T::one(), T::min_positive_value() * T::epsilon());
    for options in engines() {
        let values = |call: Normalization<T>| call.options(options).eval().map(|y| y.into_vec());
        for size in
            [least, T::min_positive_value().sqrt(), one, T::max_value().sqrt(), T::max_value()]
        {
            let x = [size, size, -size, -size].repeat(10);
            for call in [math::layer_norm(vector(&x), zero), math::rms_norm(vector(&x), zero)] {
                let is_unit =
                    |(y, x): (&T, &T)| (*y - x.signum()).abs() <= T::of(4.0) * T::epsilon();
                assert!(values(call)?.iter().zip(&x).all(is_unit), "{size:?}");
            }
        }
        // The mean is a tie between two values of `T`, and a constant line has no deviation.
        let x = [zero, one].map(|step| T::epsilon().recip() + step).repeat(300);
        assert_eq!(values(math::layer_norm(vector(&x), zero))?, [-one, one].repeat(300));
        assert_eq!(values(math::layer_norm(vector(&[x[1]; 777]), T::of(1e-12)))?, [zero; 777]);
        for size in [least, one, T::of(1e9), T::of(0.1 * 2_f64.powi(60)), T::max_value()] {
            for epsilon in [least, T::min_positive_value(), T::of(1e-5)] {
                for x in [&[size; 2][..], &[size; 3]] {
                    let y = values(math::layer_norm(vector(x), epsilon))?;
                    assert!(y.iter().all(|&y| y == zero), "{size:?}, {epsilon:?}: {y:?}");
                }
            }
        }

        assert_eq!(values(math::softmax(vector(&[T::max_value(), T::min_value()])))?, [one, zero]);
        // A long line is taken in blocks, of which any may hold the peak or nothing but masked scores.
        for (len, place) in
            [513, 528, 640, 1152].into_iter().flat_map(|len| [(len, 0), (len, len - 1)])
        {
            for other in [zero, T::neg_infinity()] {
                let (mut x, mut expected) = (vec![other; len], vec![zero; len]);
                (x[place], expected[place]) = (T::of(2000.0), one);
                assert_eq!(values(math::softmax(vector(&x)))?, expected);
            }
        }
        for odd in [T::nan(), T::infinity()] {
            let x = [&[one; 40][..], &[odd]].concat();
            for call in [math::softmax(vector(&x)), math::layer_norm(vector(&x), one)] {
                assert!(values(call)?.iter().all(|y| y.is_nan()));
            }
            assert!(values(math::rms_norm(vector(&x), one))?[40].is_nan());
        }
        assert!(values(math::softmax(vector(&[T::neg_infinity(); 2])))?[0].is_nan());
    }
    Ok(())
}

/// Short lines and strided ones are computed many abreast, and a single one never is.
fn a_line_among_many_has_its_own_bits<T: Real>() -> Result<(), Error> {
    let sizes = [T::min_positive_value(), T::max_value() / T::of(4.0), T::zero(), T::nan()];
    let bits = |x: TensorRef<T>| {
        Vec::from_iter(x.iter().map(|x| (!x.is_nan()).then(|| x.integer_decode())))
    };
    // Extreme lines send their neighbours one by one, so that most cases have none.
    let shapes = [1, 2, 15, 16, 33, 47, 50, 96, 177, 530, 576]
        .into_iter()
        .flat_map(|len| [(83, len, 0), (83, len, 12)])
        .chain([(48, 1, 0), (48, 8, 0), (1043, 3, 0), (1043, 2, 4)]);
    for (options, (lines, len, extremes)) in
        engines().into_iter().flat_map(|each| shapes.clone().map(move |shape| (each, shape)))
    {
        let mut data = uniform::<T>(lines * len, 3.0);
        let extreme = data.chunks_mut(len).step_by(7).take(extremes);
        for (line, size) in extreme.zip(sizes.into_iter().cycle()) {
            line.iter_mut().for_each(|x| *x = *x * size);
        }
        let rows = TensorRef::new(&data, &[lines, len])?;
        let turned = Vec::from_iter(rows.transposed().iter().copied());
        let columns = TensorRef::new(&turned, &[len, lines])?.transposed();
        let calls: [fn(Argument<T>) -> Normalization<T>; 3] = [
            |x| math::softmax(x),
            |x| math::layer_norm(x, T::zero()),
            |x| math::rms_norm(x, T::of(1e-5)),
        ];
        for call in calls {
            let mut alone = Vec::new();
            for line in data.chunks(len) {
                alone.extend(bits(call(vector(line).into()).options(options).eval()?.view()));
            }
            for x in [rows, columns] {
                let together = call(x.into()).options(options).eval()?;
                assert!(bits(together.view()) == alone, "{len}, {:?}, {options:?}", x.strides());
            }
            // Side by side in the output too.
            let (mut apart, mut in_place) = (vec![T::zero(); turned.len()], turned.clone());
            for (x, out) in [(columns.into(), &mut apart), (InPlace.into(), &mut in_place)] {
                call(x)
                    .options(options)
                    .write_to(TensorMut::new(out, &[len, lines])?.transposed())?;
                let found = TensorRef::new(out, &[len, lines])?.transposed();
                assert!(bits(found) == alone, "{lines} of {len}, {options:?}");
            }
        }
    }
    Ok(())
}

fn argmax_finds_the_first<T: Real>() -> Result<(), Error> {
    fn first(line: &[f64]) -> usize {
        let peak = line.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        line.iter().position(|x| x.is_nan()).or(line.iter().position(|&x| x == peak)).unwrap()
    }
    for (turn, shape) in SHAPES.into_iter().filter(|shape| !shape.contains(&0)).enumerate() {
        for (layout, options) in Layout::all(shape).into_iter().zip(engines().into_iter().cycle()) {
            // With ties, and in every other turn some NaNs.
            let mut data =
                Vec::from_iter(uniform::<T>(layout.buffer_len, 200.0).iter().map(|x| x.round()));
            data.iter_mut().skip(700).step_by(901).take(9 * (turn % 2)).for_each(|x| *x = T::nan());
            let x = layout.view(&data)?;
            let argmax = math::argmax(x).options(options);
            assert_eq!(argmax.item()?, first(&lines(x, 2)?.concat()), "{layout:?}");
            for axis in 0..3 {
                let expected = Vec::from_iter(lines(x, axis)?.iter().map(|line| first(line)));
                assert_eq!(
                    with_threads(|| argmax.along(axis).eval())?.into_vec(),
                    expected,
                    "{layout:?}"
                );
            }
        }
    }
    assert_eq!(math::argmax(vector(&[T::neg_infinity(); 600])).item()?, 0);
    assert!(matches!(math::argmax(vector::<T>(&[])).item(), Err(Error::EmptyAxis { .. })));
    Ok(())
}

#[test]
#[cfg(feature = "half")]
fn casts_round_as_the_half_crate_does() -> Result<(), Error> {
    use half::{bf16, f16};

    fn hold<From: math::StorageOf<f32>, To: math::StorageOf<f32>>(
        values: &[From],
        convert: fn(From) -> To,
    ) -> Result<(), Error> {
        let layouts = Layout::all([4, 3, values.len() / 12]);
        for (turn, options) in (0..layouts.len()).zip(engines().into_iter().cycle()) {
            let (from, to) = (layouts[turn], layouts[turn * 2 % layouts.len()]);
            let (mut source, mut target) =
                (vec![values[0]; from.buffer_len], vec![To::default(); to.buffer_len]);
            from.view_mut(&mut source)?.copy_from(TensorRef::new(values, &from.shape)?)?;
            with_threads(|| {
                math::cast(from.view(&source)?).options(options).write_to(to.view_mut(&mut target)?)
            })?;
            for (&x, found) in values.iter().zip(to.view(&target)?.iter()) {
                let expected = convert(x);
                // Text tells the zeros apart, and takes any NaN for another.
                let is_plain = *found == expected && expected != To::default();
                assert!(
                    is_plain || format!("{found:?}") == format!("{expected:?}"),
                    "{x:?}: {found:?}"
                );
            }
        }
        Ok(())
    }
    let halves = || (0..=u16::MAX).chain(0..8);
    let (f16s, bf16s) = (
        Vec::from_iter(halves().map(f16::from_bits)),
        Vec::from_iter(halves().map(bf16::from_bits)),
    );
    // Ties of both types, and their neighbours.
    let low = [0, 0x0fff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001];
    let singles = Vec::from_iter(
        halves()
            .zip(low.into_iter().cycle())
            .map(|(high, low)| f32::from_bits(u32::from(high.rotate_left(3)) << 16 | low)),
    );
    hold(&singles, f16::from_f32)?;
    hold(&singles, bf16::from_f32)?;
    hold(&singles, |x| x)?;
    hold(&f16s, f16::to_f32)?;
    hold(&bf16s, bf16::to_f32)?;
    hold(&f16s, |x| bf16::from_f32(x.to_f32()))?;
    hold(&bf16s, |x| f16::from_f32(x.to_f32()))
}
