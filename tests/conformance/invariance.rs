//! With `batch_invariant`, a row has the bits that it has alone: for any rows beside it, any batch,
//! any strides and any threads.

use std::{cell::RefCell, collections::BTreeSet};

use batchgemm::{Activation, Options, Packed, Product, ProductOf, RightOperand, TensorRef};
use proptest::prelude::*;

use crate::{
    harness::{
        Array, Dice, Form, Sample, Value, elements, engines, for_all, on_threads, view, view_mut,
    },
    strategies::SHAPES,
};

/// The rows that a trial draws from: few, so that each can be multiplied alone.
const ROWS: usize = 3;

fn random<T: Sample>(shape: &[usize], form: Form, dice: &mut Dice) -> (Array, Vec<T>) {
    let mut array = Array::formed(shape, form);
    let mut part = || dice.below(1 << 24) as f64 / f64::from(1 << 23) - 1.0;
    array.fill(|| Value::new(part(), part()));
    let data = elements(&array);
    (array, data)
}

fn any_form(dice: &mut Dice) -> Form {
    let scrambled = Form::Scrambled(dice.roll());
    dice.pick(&[
        Form::Dense,
        Form::Dense,
        Form::Transposed,
        Form::Padded,
        Form::Interleaved,
        scrambled,
    ])
}

fn bits<T: Sample>(element: &T) -> [u64; 2] {
    [element.value().re.to_bits(), element.value().im.to_bits()]
}

/// The items, m, n and k of a product, its options, and the kernels that such products have taken.
#[derive(Clone, Copy)]
struct Trial<'a> {
    size: [usize; 4],
    options: Options,
    routes: &'a RefCell<BTreeSet<String>>,
}

impl Trial<'_> {
    /// The first of the equal `weights` is for the rows alone, and the second for all together.
    fn hold<'b, T: Sample + ProductOf<A, B>, A: Sample, B: Copy + 'b>(
        self,
        dice: &mut Dice,
        weights: [RightOperand<'b, B>; 2],
        product: impl for<'a> Fn(TensorRef<'a, A>, RightOperand<'a, B>) -> Product<'a, T, A, B>,
    ) {
        let Self { size: [items, m, n, k], options, routes } = self;
        let (_, rows) = random::<A>(&[ROWS, k], Form::Dense, dice);
        let (_, per_column) = random::<T>(&[3, n], Form::Dense, dice);
        let per_column = |index: usize| TensorRef::new(&per_column[index * n..], &[n]).unwrap();
        let (extras, scalars) = (dice.below(32), [0.3, -1.7].map(|x| T::scalar(x.into())));
        let is_real = T::from_value(Value::I).value() == Value::ZERO;
        let activation = dice.pick(&[Activation::Relu, Activation::Gelu, Activation::Silu]);
        let run = |a: TensorRef<A>, b, out: &Array, threads| {
            let mut product = product(a, b).batch_invariant().options(options.threads(threads));
            for extra in (0..5).filter(|extra| extras >> extra & 1 == 1) {
                product = match extra {
                    0 => product.alpha(scalars[0]),
                    1 => product.input(per_column(0)).beta(scalars[1]),
                    2 => product.bias(per_column(1)),
                    3 => product.scale(per_column(2)),
                    _ if is_real => product.activation(activation),
                    _ => product,
                };
            }
            let mut data = elements::<T>(out);
            let target = view_mut(out, &mut data).unwrap();
            routes.borrow_mut().insert(product.route(&target).unwrap().kernel().to_owned());
            product.write_to(target).unwrap();
            Vec::from_iter(out.positions().into_iter().map(|position| bits(&data[position])))
        };

        let alone = Vec::from_iter(rows.chunks(k).map(|row| {
            run(
                TensorRef::new(row, &[k]).unwrap(),
                weights[0],
                &Array::formed(&[n], Form::Dense),
                1,
            )
        }));
        let picks = Vec::from_iter((0..items * m).map(|_| dice.below(ROWS)));
        let a = Array::formed(&[items, m, k], any_form(dice));
        let mut data = elements::<A>(&a);
        for (positions, &pick) in a.positions().chunks(k).zip(&picks) {
            positions.iter().zip(&rows[pick * k..]).for_each(|(&position, &x)| data[position] = x);
        }
        let out = Array::formed(&[items, m, n], any_form(dice));
        let together = run(view(&a, &data).unwrap(), weights[1], &out, 1 + dice.below(4));
        for (index, (row, &pick)) in together.chunks(n).zip(&picks).enumerate() {
            assert!(
                row == alone[pick],
                "row {index} of {a:?} into {out:?}: {extras:b}, {options:?}"
            );
        }
    }

    /// With a B that is packed, or that lies in two ways.
    fn hold_floats<T: Sample + ProductOf<A, B>, A: Sample, B: Sample>(
        self,
        dice: &mut Dice,
        product: impl for<'a> Fn(TensorRef<'a, A>, RightOperand<'a, B>) -> Product<'a, T, A, B>,
    ) {
        let [_, _, n, k] = self.size;
        let (b, data) = random::<B>(&[k, n], any_form(dice), dice);
        let b = view(&b, &data).unwrap();
        if dice.below(2) == 0 {
            let packed = Packed::new_with(self.options, b).unwrap();
            self.hold(dice, [(&packed).into(); 2], product);
        } else {
            self.hold(dice, [(&b.to_tensor().unwrap()).into(), b.into()], product);
        }
    }

    fn hold_kind(self, kind: usize, dice: &mut Dice) {
        match kind {
            1 => self.hold_floats::<f64, _, _>(dice, |a, b| Product::new(a, b)),
            #[cfg(feature = "half")]
            2 => self.hold_floats::<half::f16, _, _>(dice, |a, b| Product::new(a, b)),
            #[cfg(feature = "complex")]
            3 => self.hold_floats::<num_complex::Complex32, _, _>(dice, |a, b| Product::new(a, b)),
            #[cfg(feature = "mixed")]
            4 => self.hold_floats::<f32, f32, half::f16>(dice, |a, b| Product::mixed(a, b)),
            #[cfg(feature = "mixed")]
            5 => self.hold_floats::<f32, f32, half::bf16>(dice, |a, b| {
                Product::mixed(a, b).approximate()
            }),
            #[cfg(feature = "mixed")]
            6 | 7 => {
                use batchgemm::Quantization;

                let [items, m, n, k] = self.size;
                let (group, trial) = (
                    dice.pick(&[16, 32]),
                    Self { size: [items, m, n, k.next_multiple_of(32)], ..self },
                );
                let scheme = dice
                    .pick(&[Quantization::bits8(group), Quantization::bits4(group).with_offsets()]);
                let (b, data) = random::<f32>(&[trial.size[3], n], Form::Dense, dice);
                let packed = Packed::quantize(view(&b, &data).unwrap(), scheme).unwrap();
                trial.hold::<f32, f32, _>(dice, [(&packed).into(); 2], |a, b| match kind {
                    6 => Product::mixed(a, b),
                    _ => Product::mixed(a, b).approximate(),
                });
            }
            _ => self.hold_floats::<f32, _, _>(dice, |a, b| Product::new(a, b)),
        }
    }
}

const KINDS: usize = 8;

/// These are the shapes that reach every strategy without the option.
#[test]
fn on_the_shapes_of_every_strategy() {
    on_threads(4, || {
        let (routes, dice) = (&RefCell::default(), &mut Dice::new(0));
        // And sums so long that they are formed in pieces.
        let sizes = SHAPES.into_iter().map(|(size, _)| size).chain([[1, 7, 2, 270_000]]);
        for (turn, size) in sizes.enumerate() {
            for options in engines() {
                for kind in [0, 1 + turn % (KINDS - 1)] {
                    Trial { size, options, routes }.hold_kind(kind, dice);
                }
            }
        }
        for name in [
            "tiles",
            "tiles on packed B",
            "tiles, packing B",
            "tiles, streaming B",
            "staged: tiles",
        ] {
            assert!(routes.borrow().contains(name), "no \"{name}\" in {routes:#?}");
        }
    });
}

#[test]
fn on_drawn_shapes() {
    let len = |most: usize| prop_oneof![1..9_usize, 9..70_usize, 70..most];
    let sizes = (1..4_usize, len(150), len(330), len(1300));
    let sizes = sizes.prop_filter("too long", |(items, m, n, k)| items * m * n * k < 6_000_000);
    on_threads(4, || {
        for_all(300, (sizes, 0..KINDS, any::<u64>()), |(size, kind, seed)| {
            for options in engines() {
                let trial = Trial { size: size.into(), options, routes: &RefCell::default() };
                trial.hold_kind(kind, &mut Dice::new(seed));
            }
        });
    });
}
