//! Stacks of narrow weights, against a product with each of their items.

use batchgemm::{Gguf, Items, Packed, PackedStack, Product, ProductOf, Quantization, Rows, Tensor};
use half::bf16;
use proptest::prelude::*;

use crate::harness::{Dice, for_all, native_engines};

const EXPERTS: usize = 5;
const TOP: usize = 2;

fn noise<T>(shape: &[usize], dice: &mut Dice, from: fn(f32) -> T) -> Tensor<T> {
    let values = (0..shape.iter().product()).map(|_| from(dice.fraction() as f32));
    Tensor::from_vec(values.collect(), shape).unwrap()
}

/// Each form of table, for few and for many tokens.
fn check<B: Copy + Sync>(stack: &PackedStack<B>, item: impl Fn(usize) -> Packed<B>)
where
    f32: ProductOf<f32, B>,
{
    let (dice, items) = (&mut Dice::new(3), Vec::from_iter((0..EXPERTS).map(item)));
    let (k, n) = (stack.shape()[1], stack.shape()[2]);
    for tokens in [1, 6, 70] {
        let (x, weights) = (noise(&[tokens, k], dice, |x| x), noise(&[tokens * TOP], dice, |x| x));
        let choices = Vec::from_iter((0..tokens * TOP).map(|_| dice.below(EXPERTS)));
        let of_item = |item| Product::<f32, f32, B>::mixed(&x, item).eval().unwrap();
        let whole = Vec::from_iter(items.iter().map(of_item));
        let of_choice = |at: usize| &whole[choices[at]].as_slice()[at / TOP * n..][..n];
        let weighted = |index: usize| {
            let own = index / n * TOP..(index / n + 1) * TOP;
            own.map(|at| weights.as_slice()[at] * of_choice(at)[index % n]).sum::<f32>()
        };
        let summed = |index: usize| whole[4].as_slice()[index] + whole[1].as_slice()[index];

        let product = Product::<f32, f32, B>::mixed(&x, stack);
        let cases: [(_, Vec<f32>); 3] = [
            (
                product.rows(Rows::by_index(&choices, TOP)),
                (0..choices.len()).flat_map(of_choice).copied().collect(),
            ),
            (
                product.rows(Rows::weighted(&choices, weights.as_slice(), TOP)),
                (0..tokens * n).map(weighted).collect(),
            ),
            (
                product.items(Items::new().b(&[4_u32, 1]).output(&[0_u32; 2])),
                (0..tokens * n).map(summed).collect(),
            ),
        ];
        for (product, expected) in cases {
            for threads in [1, 3] {
                let found = product.threads(threads).eval().unwrap();
                let is_close = |(x, y): (&f32, &f32)| (x - y).abs() < 2e-4;
                assert_eq!(found.as_slice().len(), expected.len());
                assert_eq!(found.shape(), product.shape().unwrap());
                assert!(found.as_slice().iter().zip(&expected).all(is_close), "{tokens}");
            }
        }
    }
}

#[test]
fn stacks_of_half_floats() {
    let b = noise(&[EXPERTS, 90, 150], &mut Dice::new(1), bf16::from_f32);
    let item = |item| Packed::new(b.view().selected(0, item).unwrap()).unwrap();
    check(&PackedStack::new(&b).unwrap(), item);

    let x = noise(&[4, 90], &mut Dice::new(2), |x| x);
    let rows = Rows::by_offsets(&[0_u32, 1, 1, 1, 4, 4]);
    for options in native_engines() {
        let stack = PackedStack::new_with(options, &b).unwrap();
        let products = [Product::<f32, f32, bf16>::mixed(&x, &stack), Product::mixed(&x, &b)];
        let [packed, plain] = products.map(|it| it.rows(rows).options(options).eval().unwrap());
        assert!(packed.as_slice().iter().zip(plain.as_slice()).all(|(x, y)| (x - y).abs() < 1e-4));
    }
}

#[test]
fn quantised_stacks() {
    let b = noise(&[EXPERTS, 128, 150], &mut Dice::new(1), |x| x);
    for (form, n) in [
        (Quantization::bits4(32), 150),
        (Quantization::bits8(64), 150),
        (Quantization::bits4(32), 3),
    ] {
        let b = b.view().sliced(2, 0..n).unwrap();
        let item = |item| Packed::quantize(b.selected(0, item).unwrap(), form).unwrap();
        check(&PackedStack::quantize(b, form).unwrap(), item);
    }

    let mut b = b;
    b.as_mut_slice()[3 * 128 * 150] = f32::NAN;
    let error = PackedStack::quantize(&b, Quantization::bits4(32)).unwrap_err();
    assert!(error.to_string().starts_with("item 3: "), "{error}");
}

/// Eight times the second item's scale is infinite, though none of its weights is.
#[test]
fn an_item_with_a_huge_scale_follows_an_ordinary_one() {
    let huge = 7.0 * 2_f32.powi(125);
    let mut b = Tensor::from_vec([[1.0; 32], [huge; 32]].concat(), &[2, 32, 1]).unwrap();
    b.as_mut_slice()[32..34].copy_from_slice(&[3.185e38, -3.185e38]);
    let stack =
        PackedStack::quantize(b.view().broadcast(&[2, 32, 9]).unwrap(), Quantization::bits4(32))
            .unwrap();
    let x =
        Tensor::from_vec(Vec::from_iter((0..32).map(|at| f32::from(at == 5))), &[1, 32]).unwrap();
    for options in native_engines() {
        let product = Product::mixed(&x, &stack).rows(Rows::by_index(&[1_u32], 1)).options(options);
        assert_eq!(product.eval().unwrap().as_slice(), [huge; 9]);
    }
}

fn check_gguf([k, n]: [usize; 2], dice: &mut Dice) {
    // Each block is the scale 1/8 as an `f16`, and 32 codes of four bits.
    let block = |_| [0x00, 0x30].into_iter().chain([0; 16].map(|_| dice.roll() as u8));
    let bytes = Vec::from_iter((0..EXPERTS * n * k / 32).flat_map(block));
    let items = Vec::from_iter(bytes.chunks(bytes.len() / EXPERTS));
    let stack = PackedStack::from_gguf(Gguf::Q4_0, &bytes, [k, n, EXPERTS]).unwrap();
    check(&stack, |item| Packed::from_gguf(Gguf::Q4_0, items[item], [k, n]).unwrap());
    assert!(PackedStack::from_gguf(Gguf::Q4_0, &bytes[1..], [k, n, EXPERTS]).is_err());
}

#[test]
fn stacks_from_gguf() {
    check_gguf([64, 70], &mut Dice::new(1));
}

#[test]
fn stacks_of_drawn_shapes() {
    for_all(30, (1..130_usize, 1..90_usize, any::<u64>().no_shrink()), |(k, n, seed)| {
        let dice = &mut Dice::new(seed);
        match dice.below(3) {
            0 => {
                let b = noise(&[EXPERTS, k, n], dice, bf16::from_f32);
                let item = |item| Packed::new(b.view().selected(0, item).unwrap()).unwrap();
                check(&PackedStack::new(&b).unwrap(), item);
            }
            1 => {
                let b = noise(&[EXPERTS, k, n], dice, |x| x);
                let form = dice.pick(&[Quantization::bits4(32), Quantization::bits8(64)]);
                let item = |item| Packed::quantize(b.view().selected(0, item).unwrap(), form);
                check(&PackedStack::quantize(&b, form).unwrap(), |index| item(index).unwrap());
            }
            _ => check_gguf([k.next_multiple_of(32), n], dice),
        }
    });
}
