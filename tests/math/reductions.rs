//! Reductions at the edges: long, empty, out of range, and with NaN.

use batchgemm::{Error, TensorRef, math};

use crate::support::{Real, assert_within, engines, for_both_types, statistics, uniform, vector};

for_both_types!(
    nan_propagates_from_any_place,
    empty_lines_give_the_identity,
    norms_span_the_whole_range,
    products_stay_in_range_on_the_way,
    instruction_sets_change_no_bit,
);

#[test]
fn a_hundred_million_ones() -> Result<(), Error> {
    let ones = vec![1.0_f32; 10_000];
    let ones = vector(&ones).broadcast(&[10_000, 10_000])?;
    assert_eq!(math::sum(ones).item()?, 1e8);
    Ok(())
}

/// A plain loop is off by some 100,000 ulps here.
#[test]
fn sums_of_f64_are_pairwise_in_either_direction() -> Result<(), Error> {
    let (len, tenths) = (1 << 20, [0.1_f64; 16]);
    let x = vector(&tenths).broadcast(&[len, 16])?;
    assert_within(4, &[math::mean(x).item()?], &[0.1], "all");
    assert_within(4, math::mean(x).along(0).eval()?.as_slice(), &tenths, "columns");
    let padded = vec![0.1; len + 16];
    let abreast = TensorRef::with_strides(&padded, 0, &[len / 2, 16], &[2, 1])?;
    assert_within(4, math::mean(abreast).along(0).eval()?.as_slice(), &tenths, "abreast");
    let narrow = TensorRef::new(&padded, &[len / 3, 3])?;
    assert_within(4, math::mean(narrow).along(0).eval()?.as_slice(), &tenths[..3], "narrow");
    Ok(())
}

fn nan_propagates_from_any_place<T: Real>() -> Result<(), Error> {
    // Line `i` has its NaN in place `i`, and the last line has none.
    for len in [1, 2, 5, 14, 20, 23, 40, 70, 531] {
        let mut rows = uniform::<T>((len + 1) * len, 1.0);
        rows.iter_mut().step_by(len + 1).take(len).for_each(|x| *x = T::nan());
        let rows = TensorRef::new(&rows, &[len + 1, len])?;
        let columns: Vec<T> = rows.transposed().iter().copied().collect();
        for x in [rows, TensorRef::new(&columns, &[len, len + 1])?.transposed()] {
            for (name, call, _) in statistics::<T>().into_iter().filter(|row| row.0 != "norm 0") {
                let found = call(x).along(1).eval()?;
                let first_number = found.as_slice().iter().position(|x| !x.is_nan());
                assert_eq!(first_number, Some(len), "{name}");
            }
        }
    }
    // The same for a few long lines that lie side by side.
    for (width, place) in
        [2, 3, 7].into_iter().flat_map(|width| (0..530).map(move |place| (width, place)))
    {
        let mut x = uniform::<T>(530 * width, 1.0);
        x[place * width + place % width] = T::nan();
        let found = math::max(TensorRef::new(&x, &[530, width])?).along(0).eval()?;
        assert!(
            found
                .as_slice()
                .iter()
                .map(|x| x.is_nan())
                .eq((0..width).map(|line| line == place % width))
        );
    }
    assert_eq!(math::norm(vector(&[T::nan(), T::neg_zero()]), T::zero()).item()?, T::one());
    Ok(())
}

fn empty_lines_give_the_identity<T: Real>() -> Result<(), Error> {
    let x = TensorRef::<T>::new(&[], &[20, 0])?;
    for (name, call, _) in statistics::<T>() {
        assert_eq!(call(x).along(0).eval()?.shape(), [0], "{name}");
        let expected = match name {
            "max" | "min" => continue,
            "prod" => T::one(),
            "mean" => T::nan(),
            _ => T::zero(),
        };
        assert_within(0, call(x).along(1).eval()?.as_slice(), &[expected; 20], name);
        assert_within(0, &[call(x).item()?], &[expected], name);
    }
    Ok(())
}

fn norms_span_the_whole_range<T: Real>() -> Result<(), Error> {
    let least = T::min_positive_value();
    for unit in [T::zero(), least * T::epsilon(), least, T::max_value() / T::of(8.0), T::infinity()]
    {
        let cases: [(&[f64], f64, f64); 3] =
            [(&[3.0, -4.0], 2.0, 5.0), (&[3.0, -4.0, 5.0], 3.0, 6.0), (&[1.0, -2.0], 5000.0, 2.0)];
        for (x, p, norm) in cases {
            let x: Vec<T> = x.iter().map(|&x| T::of(x) * unit).collect();
            let found = math::norm(vector(&x), T::of(p)).item()?;
            assert_within(4, &[found], &[T::of(norm) * unit], (unit, p));
            // The same among ordinary lines, in either direction.
            let ordinary = vec![T::one(); 40 * x.len()];
            let rows = [&ordinary[..], &x].concat();
            let rows = TensorRef::new(&rows, &[41, x.len()])?;
            let columns: Vec<T> = rows.transposed().iter().copied().collect();
            for lines in [rows, TensorRef::new(&columns, &[x.len(), 41])?.transposed()] {
                let found = math::norm(lines, T::of(p)).along(1).eval()?.into_vec();
                let expected = [T::of((x.len() as f64).powf(p.recip())), T::of(norm) * unit];
                assert_within(4, &found[39..], &expected, (unit, p));
            }
        }
    }
    Ok(())
}

fn products_stay_in_range_on_the_way<T: Real>() -> Result<(), Error> {
    let (big, small) = (T::of(2_f64.powi(100)), T::of(2_f64.powi(-100)));
    let (least, most) = (T::min_positive_value() * T::epsilon(), T::max_value());
    let there_and_back = |middle| [vec![big; 600], vec![middle], vec![small; 600]].concat();
    let mut cases = vec![
        ((0..700).map(|x| T::of(x.into())).collect(), T::zero()),
        ([big, small].repeat(5000), T::one()),
        (vec![-big; 601], T::neg_infinity()),
        (vec![-small; 601], T::neg_zero()),
        (vec![T::zero(), big, T::infinity()], T::nan()),
    ];
    let middles = [T::of(-0.3), least, least * T::of(3.0), most, T::neg_zero(), T::infinity()];
    cases.extend(middles.map(|middle| (there_and_back(middle), middle)));
    for (case, (mut factors, product)) in cases.into_iter().enumerate() {
        for _ in 0..2 {
            factors.reverse();
            assert_within(0, &[math::prod(vector(&factors)).item()?], &[product], case);
            let columns: Vec<T> = factors.iter().flat_map(|&x| [x; 8]).collect();
            let abreast = math::prod(TensorRef::new(&columns, &[factors.len(), 8])?).along(0);
            assert_within(0, abreast.eval()?.as_slice(), &[product; 8], case);
        }
    }
    Ok(())
}

fn instruction_sets_change_no_bit<T: Real>() -> Result<(), Error> {
    let x = uniform::<T>(3001, 2.0);
    for (name, call, _) in statistics::<T>() {
        let expected = call(vector(&x)).item()?;
        for options in engines() {
            let found = call(vector(&x)).options(options).item()?;
            assert_within(0, &[found], &[expected], (name, options));
        }
    }
    Ok(())
}
