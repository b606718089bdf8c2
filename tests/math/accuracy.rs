//! The element-wise functions against the standard library, over the whole range of each type.

use batchgemm::{Error, math};

use crate::activations::{is_near, smooth};
use crate::support::{
    Real, assert_within, binary, engines, for_both_types, scattered, ulps, unary, uniform, vector,
};

for_both_types!(
    functions_of_one_argument,
    functions_of_two_arguments,
    powers_span_the_range,
    powers_that_fit_are_exact,
    scales_are_not_fused
);

/// Zeros, subnormals, the ends of the range, infinities and NaN, of both signs.
fn special<T: Real>() -> Vec<T> {
    let (least, epsilon) = (T::min_positive_value(), T::epsilon());
    let small = [T::zero(), least * epsilon, least / T::of(3.0), least, epsilon / T::of(2.0)];
    let middle = [0.5, 1.0, 2.0, 3.0].map(T::of);
    let large = [T::one() - epsilon, T::one() + epsilon, T::max_value(), T::infinity(), T::nan()];
    [&small[..], &middle, &large].concat().into_iter().flat_map(|x| [x, -x]).collect()
}

fn functions_of_one_argument<T: Real>() -> Result<(), Error> {
    let mut x = special::<T>();
    x.extend(scattered(50_000).map(T::from_high_bits));
    for reach in [1e-7, 1.0, 4.0, 25.0, 110.0, 750.0] {
        x.extend(uniform::<T>(20_000, reach));
    }
    // Where `exp` overflows, turns subnormal and vanishes, and where `log` crosses zero.
    let least = T::min_positive_value();
    for edge in [T::max_value().ln(), least.ln(), (least * T::epsilon()).ln(), T::one()] {
        x.extend((-500..500).map(|step| edge * (T::one() + T::epsilon() * T::of(step.into()))));
    }
    for (name, limit, call, scalar) in unary::<T>() {
        let expected: Vec<T> = x.iter().copied().map(scalar).collect();
        for options in engines() {
            let found = call(vector(&x).into()).options(options).eval()?;
            assert_within(limit, found.as_slice(), &expected, (name, options));
        }
    }
    Ok(())
}

fn functions_of_two_arguments<T: Real>() -> Result<(), Error> {
    let mut values = special::<T>();
    values.extend(scattered(60).map(T::from_high_bits).filter(|x| !x.is_nan()));
    values.extend(uniform::<T>(60, 30.0));
    let all = vector(&values);
    for (name, limit, call, scalar) in binary::<T>() {
        for (options, &one) in
            engines().into_iter().flat_map(|o| values.iter().map(move |x| (o, x)))
        {
            let copies = vec![one; values.len()];
            let calls = [
                (call(one.into(), all.into()), false),
                (call(vector(&copies).into(), all.into()), false),
                (call(all.into(), one.into()), true),
            ];
            for (operation, swapped) in calls {
                let found = operation.options(options).eval()?;
                for (&found, &other) in found.as_slice().iter().zip(&values) {
                    let (x, y) = if swapped { (other, one) } else { (one, other) };
                    let either_zero = name.ends_with("imum") && x == y && found == x;
                    assert!(
                        either_zero || ulps(found, scalar(x, y)) <= limit,
                        "{name}({x:?}, {y:?}) is {found:?} with {options:?}"
                    );
                }
            }
        }
    }
    Ok(())
}

/// Results from below the subnormals to beyond the largest, where the logarithm's error counts most.
fn powers_span_the_range<T: Real>() -> Result<(), Error> {
    let mut x: Vec<T> = scattered(20_000).map(|bits| T::from_high_bits(bits >> 1)).collect();
    for reach in [1e-5, 0.01, 0.45] {
        x.extend(uniform::<T>(20_000, reach).into_iter().map(|offset| T::one() + offset));
    }
    let reach = 1.1 * T::max_value().ln().to_f64().unwrap();
    let logs = uniform::<T>(x.len() + 7, reach).into_iter().rev();
    let y: Vec<T> = x.iter().zip(logs).map(|(x, log)| log / x.ln()).collect();
    let expected: Vec<T> = x.iter().zip(&y).map(|(x, &y)| x.powf(y)).collect();
    for options in engines() {
        let found = math::pow(vector(&x), vector(&y)).options(options).eval()?;
        assert_within(2, found.as_slice(), &expected, options);
    }
    Ok(())
}

fn powers_that_fit_are_exact<T: Real>() -> Result<(), Error> {
    let (mut x, mut y, mut expected) = (Vec::new(), Vec::new(), Vec::new());
    let mut case = |base: T, exponent: f64, power: T| {
        x.push(base);
        y.push(T::of(exponent));
        expected.push(power);
    };
    for base in (-2000..2000).filter(|base| base % 2 != 0).map(|base| T::of(base.into())) {
        let (mut exponent, mut power) = (1.0, base);
        while power.abs() * T::epsilon() < T::one() && exponent < 60.0 {
            case(base, exponent, power);
            case(base / T::of(2.0), exponent, power / T::of(2.0).powi(exponent as i32));
            (exponent, power) = (exponent + 1.0, power * base);
        }
        case(base * base, 0.5, base.abs());
    }
    (-125..125).for_each(|exponent| case(T::of(2.0), exponent.into(), T::of(2.0).powi(exponent)));
    scattered(10_000).map(T::from_high_bits).for_each(|any| case(any, 1.0, any));
    for options in engines() {
        let found = math::pow(vector(&x), vector(&y)).options(options).eval()?;
        assert_within(0, found.as_slice(), &expected, options);
    }
    Ok(())
}

fn scales_are_not_fused<T: Real>() -> Result<(), Error> {
    let (y, scale) = (uniform::<T>(100, 5.0), T::of(0.3));
    let x: Vec<T> = y.iter().map(|&y| scale * y).collect();
    for options in engines() {
        let difference = math::sub_scaled(vector(&x), scale, vector(&y)).options(options).eval()?;
        let sum = math::add_scaled(vector(&x), -scale, vector(&y)).options(options).eval()?;
        assert_eq!([difference.as_slice(), sum.as_slice()], [[T::zero(); 100]; 2]);
    }
    Ok(())
}

#[test]
#[ignore = "takes minutes, even with --release"]
fn every_f32() -> Result<(), Error> {
    const BATCH: u32 = 1 << 16;
    for (name, limit, call, scalar) in unary::<f32>() {
        let mut worst = 0;
        for first in (0..=u32::MAX).step_by(BATCH as usize) {
            let x: Vec<f32> = (first..=first + (BATCH - 1)).map(f32::from_bits).collect();
            let found = call(vector(&x).into()).eval()?;
            let errors = x.iter().zip(found.as_slice()).map(|(&x, &found)| ulps(found, scalar(x)));
            worst = errors.fold(worst, u64::max);
            assert!(worst <= limit, "{name} is {worst} ulps off, from {:e} on", x[0]);
        }
        println!("{name}: at most {worst} ulps");
    }
    for (name, call, definition, bound) in smooth::<f32>() {
        for first in (0..=u32::MAX).step_by(BATCH as usize) {
            let x = (first..=first + (BATCH - 1)).map(f32::from_bits).filter(|x| x.is_finite());
            let x: Vec<f32> = x.collect();
            for (&x, &found) in x.iter().zip(call(vector(&x).into()).eval()?.as_slice()) {
                assert!(
                    is_near(found, definition(x.into()), bound(x.into())),
                    "{name}({x:e}) is {found:e}"
                );
            }
        }
    }
    Ok(())
}
