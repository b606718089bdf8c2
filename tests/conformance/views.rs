//! Chains of rearrangements, against a model that copies its elements each time.

use batchgemm::{Error, Tensor, TensorMut, TensorRef};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::harness::{Array, Dice, Form, for_all};

#[derive(Clone, Debug)]
enum Change {
    Transpose,
    Permute(Vec<usize>),
    Slice(usize, usize, usize),
    Step(usize, isize),
    Select(usize, usize),
    Unsqueeze(usize),
    Reshape(Vec<usize>),
    Broadcast(Vec<usize>),
}

/// A tensor as the position of each of its elements, in row-major order.
#[derive(Clone, Debug)]
struct Model {
    shape: Vec<usize>,
    positions: Vec<usize>,
}

/// Every index of `shape`, in row-major order.
fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![Vec::new()], |starts, &len| {
        starts
            .iter()
            .flat_map(|start| (0..len).map(move |last| [&start[..], &[last]].concat()))
            .collect()
    })
}

impl Model {
    fn at(&self, index: &[usize]) -> usize {
        self.positions[index.iter().zip(&self.shape).fold(0, |flat, (i, len)| flat * len + i)]
    }

    /// The tensor of `shape` whose elements are ours at the index that `source` makes of theirs.
    fn gathered(&self, shape: Vec<usize>, source: &dyn Fn(Vec<usize>) -> Vec<usize>) -> Self {
        let positions = indices(&shape).into_iter().map(|index| self.at(&source(index))).collect();
        Self { shape, positions }
    }

    /// Keeps the given indices of one axis.
    fn keeping(&self, axis: usize, kept: &[usize]) -> Self {
        let mut shape = self.shape.clone();
        shape[axis] = kept.len();
        self.gathered(shape, &|mut index| {
            index[axis] = kept[index[axis]];
            index
        })
    }

    /// Some strides give these positions.
    fn is_strided(&self) -> bool {
        let rank = self.shape.len();
        let offset = |index: &[usize]| self.at(index) as isize - self.positions[0] as isize;
        let stride =
            |axis| offset(&Vec::from_iter((0..rank).map(|other| usize::from(other == axis))));
        indices(&self.shape).iter().all(|index| {
            let moved = (0..rank).filter(|&axis| index[axis] > 0);
            offset(index) == moved.map(|axis| index[axis] as isize * stride(axis)).sum()
        })
    }

    /// `None` if the change must be refused.
    fn changed(&self, change: &Change) -> Option<Self> {
        let (mut shape, rank) = (self.shape.clone(), self.shape.len());
        let changed = match *change {
            Change::Transpose if rank < 2 => self.clone(),
            Change::Transpose => {
                self.changed(&Change::Permute((0..rank - 2).chain([rank - 1, rank - 2]).collect()))?
            }
            Change::Permute(ref axes) => {
                let new_axis = |old| axes.iter().position(|&axis| axis == old);
                let inverse: Vec<usize> = (0..rank).map(new_axis).collect::<Option<_>>()?;
                let shape =
                    (axes.len() == rank).then(|| axes.iter().map(|&old| shape[old]).collect())?;
                self.gathered(shape, &|index| inverse.iter().map(|&new| index[new]).collect())
            }
            Change::Slice(axis, start, end) => {
                self.keeping(axis, Vec::from_iter(0..*shape.get(axis)?).get(start..end)?)
            }
            Change::Step(axis, step) => {
                let mut all = Vec::from_iter(0..*shape.get(axis).filter(|_| step != 0)?);
                if step < 0 {
                    all.reverse();
                }
                self.keeping(axis, &Vec::from_iter(all.into_iter().step_by(step.unsigned_abs())))
            }
            Change::Select(axis, index) => {
                let Self { positions, .. } =
                    self.changed(&Change::Slice(axis, index, index.checked_add(1)?))?;
                shape.remove(axis);
                Self { shape, positions }
            }
            Change::Unsqueeze(axis) => {
                (axis <= rank).then(|| shape.insert(axis, 1))?;
                Self { shape, positions: self.positions.clone() }
            }
            Change::Reshape(ref shape) => {
                let reshaped = Self { shape: shape.clone(), positions: self.positions.clone() };
                let same_count = shape.iter().product::<usize>() == self.positions.len();
                (same_count && reshaped.is_strided()).then_some(reshaped)?
            }
            Change::Broadcast(ref target) => {
                let added = target.len().checked_sub(rank)?;
                let fits =
                    shape.iter().zip(&target[added..]).all(|(&len, &to)| len == 1 || len == to);
                let source = |index: Vec<usize>| {
                    index[added..].iter().zip(&shape).map(|(i, len)| i % len).collect()
                };
                fits.then(|| self.gathered(target.clone(), &source))?
            }
        };
        (changed.shape.len() <= 8).then_some(changed)
    }

    /// A change that mostly suits this tensor.
    fn some_change(&self, dice: &mut Dice) -> Change {
        let rank = self.shape.len();
        let wild = dice.below(8) == 0;
        let mut below = |end: usize| match wild {
            true => dice.pick(&[0, 1, end, end + 1, usize::MAX]),
            false => dice.below(end.max(1)),
        };
        let axis = below(rank);
        let len = self.shape.get(axis).copied().unwrap_or(1);
        let (start, end) = (below(len / 2 + 1), below(len / 2 + 1).saturating_add(len.div_ceil(2)));
        match dice.below(9) {
            0 => Change::Transpose,
            1 => {
                let mut axes = Vec::from_iter(0..rank);
                (1..rank).for_each(|last| axes.swap(last, dice.below(last + 1)));
                axes.splice(..usize::from(wild).min(rank), wild.then_some(axis));
                Change::Permute(axes)
            }
            2 => Change::Slice(axis, start, end),
            3 => Change::Step(axis, dice.pick(&[-1, -1, 1, 2, -2, 3, 0, isize::MIN, isize::MAX])),
            4 => Change::Select(axis, start),
            5 => Change::Unsqueeze(axis.saturating_add(dice.below(2))),
            6 => {
                let mut shape = vec![2; dice.below(2)];
                shape.extend(
                    self.shape
                        .iter()
                        .map(|&len| if len == 1 || wild { dice.below(3) } else { len }),
                );
                Change::Broadcast(shape)
            }
            _ => {
                let (mut shape, mut left) = (Vec::new(), self.positions.len() + usize::from(wild));
                for _ in 0..dice.below(5) {
                    let len = dice.pick(&[1, 2, 2, 3, 4, 6]);
                    if left.is_multiple_of(len) {
                        shape.push(len);
                        left /= len;
                    }
                }
                shape.insert(dice.below(shape.len() + 1), left);
                Change::Reshape(shape)
            }
        }
    }
}

/// The two kinds of view have the same methods, and no trait in common.
macro_rules! apply {
    ($view:expr, $change:expr, $shape:ident => $broadcast:expr) => {
        match *$change {
            Change::Transpose => Ok($view.transposed()),
            Change::Permute(ref axes) => $view.permuted(axes),
            Change::Slice(axis, start, end) => $view.sliced(axis, start..end),
            Change::Step(axis, step) => $view.stepped(axis, step),
            Change::Select(axis, index) => $view.selected(axis, index),
            Change::Unsqueeze(axis) => $view.unsqueezed(axis),
            Change::Reshape(ref shape) => $view.reshaped(shape),
            Change::Broadcast(ref $shape) => $broadcast,
        }
    };
}

/// The view is over a buffer in which each element is its own position.
fn assert_agrees(view: TensorRef<'_, usize>, model: &Model, history: &[Change]) {
    assert_eq!(view.shape(), model.shape, "{history:?}");
    assert_eq!(view.iter().len(), model.positions.len(), "{history:?}");
    assert!(view.iter().eq(&model.positions), "{history:?}");
    for index in indices(&model.shape) {
        assert_eq!(view.get(&index), Some(&model.at(&index)), "{history:?}");
        let offset: isize =
            index.iter().zip(view.strides()).map(|(&i, stride)| i as isize * stride).sum();
        assert!(std::ptr::eq(view.as_ptr().wrapping_offset(offset), view.get(&index).unwrap()));
    }
    assert_eq!(view.get(&vec![0; model.shape.len() + 1]), None);
    assert!(model.shape.is_empty() || view.get(&model.shape).is_none());
}

#[test]
fn rearranged_views_agree_with_the_model() {
    let shapes = vec(select(&[1, 2, 3, 4, 6]), 0..4);
    for_all(1500, (shapes, any::<bool>(), any::<u64>()), |(shape, dense, seed)| {
        let array = Array::formed(&shape, if dense { Form::Dense } else { Form::Scrambled(seed) });
        let data = Vec::from_iter(0..array.data.len());
        let mut copy = data.clone();
        let mut model = Model { positions: array.positions(), shape };
        let mut shared =
            TensorRef::with_strides(&data, array.offset, &array.shape, &array.strides).unwrap();
        // A broadcast has no mutable counterpart, and ends that half of the chain.
        let mut unique = Some(
            TensorMut::with_strides(&mut copy, array.offset, &array.shape, &array.strides).unwrap(),
        );
        let (mut dice, mut history) = (Dice::new(seed), Vec::new());
        for _ in 0..6 {
            let change = model.some_change(&mut dice);
            history.push(change.clone());
            let outcome: Result<_, Error> =
                apply!(shared, &change, shape => shared.broadcast(shape));
            let Some(changed) = model.changed(&change) else {
                assert!(outcome.is_err(), "{history:?} gave {outcome:?}");
                continue;
            };
            (model, shared) =
                (changed, outcome.unwrap_or_else(|error| panic!("{history:?}: {error}")));
            assert_agrees(shared, &model, &history);
            unique = unique
                .filter(|_| !matches!(change, Change::Broadcast(_)))
                .map(|view| apply!(view, &change, _shape => unreachable!()).unwrap());
            if let Some(view) = &mut unique {
                assert_eq!((view.shape(), view.strides()), (shared.shape(), shared.strides()));
                assert_eq!(view.as_mut_ptr().cast_const(), view.view().as_ptr());
                assert_agrees(view.view_mut().view(), &model, &history);
            }
        }
    });
}

#[test]
fn every_kind_of_range_slices() {
    let view = TensorRef::new(&[0, 1, 2, 3], &[4]).unwrap();
    assert!(view.sliced(0, ..).unwrap().iter().eq(&[0, 1, 2, 3]));
    assert!(view.sliced(0, 1..).unwrap().iter().eq(&[1, 2, 3]));
    assert!(view.sliced(0, ..2).unwrap().iter().eq(&[0, 1]));
    assert!(view.sliced(0, 1..=2).unwrap().iter().eq(&[1, 2]));
    assert_eq!(view.sliced(0, 4..).unwrap().shape(), [0]);
    assert!(view.sliced(0, ..=usize::MAX).is_err());
}

#[test]
fn views_from_raw_parts_start_at_index_zero() {
    let mut data = [0, 1, 2, 3, 4, 5];
    let origin = data.as_mut_ptr().wrapping_add(4);
    // SAFETY: each view names elements of `data` only, and is dropped before the next is made.
    unsafe {
        assert!(
            TensorRef::from_raw_parts(origin, &[3, 2], &[-2, 1])
                .unwrap()
                .iter()
                .eq(&[4, 5, 2, 3, 0, 1])
        );
        assert!(TensorMut::from_raw_parts(origin, &[2], &[-3]).unwrap().view().iter().eq(&[4, 1]));
        assert!(TensorMut::from_raw_parts(origin, &[2, 2], &[-1, -1]).is_err());
    }
}

#[test]
fn an_owned_tensor_is_row_major_zeros() {
    let mut tensor = Tensor::<f32>::zeros(&[2, 3]).unwrap();
    assert_eq!((tensor.shape(), tensor.as_slice()), (&[2, 3][..], &[0.0; 6][..]));
    assert_eq!(tensor.view().strides(), [3, 1]);
    assert_eq!(tensor.view_mut().strides(), [3, 1]);
    assert_eq!(Tensor::<f32>::zeros(&[]).unwrap().into_vec(), [0.0]);
}
