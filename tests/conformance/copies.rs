//! Copies, fills and splits of views of any strides.

use batchgemm::{Error, Tensor, TensorMut, TensorRef};
use proptest::{collection::vec, prelude::*};

use crate::harness::{Array, Buffer, Dice, Form, Placement, for_all, view, view_mut};

#[test]
fn they_touch_exactly_the_positions_of_the_view() {
    let shapes = prop_oneof![vec(0..5_usize, 0..6), vec(1..70_usize, 2), vec(1..3_usize, 8)];
    for_all(1000, (shapes, any::<u64>()), |(shape, seed)| {
        let dice = &mut Dice::new(seed);
        let forms =
            [Form::Dense, Form::Transposed, Form::Scrambled(dice.roll()), Form::Overlapping(seed)];
        let mut own = shape[dice.below(4).saturating_sub(2).min(shape.len())..].to_vec();
        own.iter_mut().filter(|_| dice.below(6) == 0).for_each(|len| *len = 1);
        let source = Array::formed(&own, dice.pick(&forms));
        let target =
            Array::formed(&shape, dice.pick(&[Form::Dense, Form::Padded, Form::Scrambled(seed)]));
        let placement = dice.pick(&[Placement::AfterFence, Placement::BeforeFence]);
        // Each element of the source is its own position.
        let places = Buffer::new(&Vec::from_iter(0..source.data.len()), placement);
        let from = view(&source, &places).unwrap();

        assert_eq!(from.to_tensor().unwrap(), Tensor::from_vec(source.positions(), &own).unwrap());
        let is_in_order = source.positions().windows(2).all(|pair| pair[1] == pair[0] + 1);
        assert_eq!(from.as_slice().map(<[_]>::to_vec), is_in_order.then(|| source.positions()));

        let mut expected = vec![usize::MAX; target.data.len()];
        let mut found = Buffer::new(&expected, placement);
        view_mut(&target, &mut found).unwrap().copy_from(from).unwrap();
        for (to, from) in target.positions().into_iter().zip(source.positions_in(&shape, own.len()))
        {
            expected[to] = from;
        }
        assert_eq!(*found, expected);

        if let Some(last) = shape.len().checked_sub(1) {
            let index = dice.below(shape[last] + 1);
            let (mut left, mut right) =
                view_mut(&target, &mut found).unwrap().split_at(last, index).unwrap();
            left.fill(1);
            right.fill(2);
            for (count, to) in target.positions().into_iter().enumerate() {
                expected[to] = if count % shape[last] < index { 1 } else { 2 };
            }
            assert_eq!(*found, expected);
        }
    });
}

#[test]
fn what_does_not_fit_is_refused() -> Result<(), Error> {
    let error = Tensor::from_vec(vec![0; 7], &[2, 3]).unwrap_err();
    assert_eq!(error.to_string(), "shape [2, 3] has 6 elements, but the vector has 7");

    let mut data = [7; 6];
    let mut x = TensorMut::new(&mut data, &[2, 3])?;
    assert!(matches!(x.copy_from(TensorRef::new(&[1, 2], &[2])?), Err(Error::WrongShape { .. })));
    assert!(matches!(x.view_mut().split_at(1, 4), Err(Error::Range { .. })));
    assert!(matches!(x.view_mut().split_at(2, 0), Err(Error::Axis { .. })));
    assert!(x.get_mut(&[2, 0]).is_none() && x.get_mut(&[0]).is_none());
    assert!(x.transposed().as_mut_slice().is_none());
    assert_eq!(data, [7; 6]);

    let vast = TensorRef::with_strides(&[0_u64], 0, &[isize::MAX as usize], &[0])?;
    assert!(matches!(vast.to_tensor(), Err(Error::Allocation { .. })));
    Ok(())
}
