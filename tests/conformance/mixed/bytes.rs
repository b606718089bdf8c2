//! Products of 8-bit integers, against exact arithmetic.

use batchgemm::{Error, TensorRef, int8};

use super::{
    Trial,
    cases::{Choices, Takes, bare_case, for_all_sizes},
    check, check_some, packs,
    product::{hold_as, load, scatter},
};
use crate::harness::{
    Array, Buffer, Call, Case, DENSE, Dice, Entry, Expected, Form, Placement, Report, Sample,
    Value, step, values, view, view_mut,
};

/// How the sums become results.
#[derive(Debug)]
struct Scaling {
    /// Of A and of B.
    scales: [Array; 2],
    bias: Option<Array>,
    /// The scale and the zero point of a result in bytes, and whether that is signed.
    requantize: Option<(f32, i16, bool)>,
}

#[derive(Debug)]
pub struct ByteTrial {
    /// Of A and of B, as the zero points are.
    signed: [bool; 2],
    zero_points: [Option<Array>; 2],
    bias: Option<Array>,
    scaling: Option<Scaling>,
    /// Only its A, B, output and placements count.
    case: Case,
}

fn least(signed: bool) -> f64 {
    if signed { -128.0 } else { 0.0 }
}

/// What the factors and their zero points hold.
#[derive(Clone, Copy, PartialEq)]
enum Range {
    Whole,
    /// The ends of the type, whose products overflow 16 bits in pairs.
    Ends,
    /// Small enough that a scale of one half leaves ties in range.
    Small,
}

impl Range {
    fn draw(self, signed: bool, dice: &mut Dice) -> Value {
        Value::from(match self {
            Self::Whole => least(signed) + dice.below(256) as f64,
            Self::Ends => least(signed) + dice.pick(&[0.0, 255.0]),
            Self::Small => dice.below(4) as f64,
        })
    }
}

/// A parameter that is the same along the columns of the result if it is A's, and along the rows
/// if it is B's.
fn parameter(case: &Case, operand: usize, dice: &mut Dice) -> Array {
    let mut shape = case.out.shape.clone();
    let [rows, cols] = [&case.a, &case.b].map(|array| usize::from(array.shape.len() > 1));
    let (present, from_end) = [(cols, 1), (rows, 1 + cols)][operand];
    if present == 1 {
        shape[case.out.shape.len() - from_end] = 1;
    }
    dice.broadcasting_to(&shape)
}

fn filled(mut array: Array, value: &mut dyn FnMut() -> Value) -> Array {
    array.fill(value);
    array
}

impl Scaling {
    fn any(case: &Case, range: Range, dice: &mut Dice) -> Self {
        let small = range == Range::Small;
        let scales = [0, 1].map(|operand| {
            let mut scales = filled(parameter(case, operand, dice), &mut || match small {
                true => dice.pick(&[0.5, 1.0, -1.0]).into(),
                false => (1.0 + dice.fraction() / 2.0).into(),
            });
            hold_as::<f32>(&mut scales);
            scales
        });
        // Most results stay in range, and some saturate.
        let depth = case.a.shape[case.a.shape.len() - 1] as f64;
        let scale = if small { 1.0 } else { (depth.sqrt() + 1.0) * (200.0 + dice.fraction()) };
        let bias = dice.one_in(2).then(|| {
            let mut bias = filled(dice.broadcasting_to(&case.out.shape), &mut || match small {
                true => (dice.below(9) as f64 / 2.0).into(),
                false => (50.0 * scale * dice.fraction()).into(),
            });
            hold_as::<f32>(&mut bias);
            bias
        });
        let signed = dice.one_in(2);
        let zero_point = Range::Whole.draw(signed, dice).re as i16;
        let requantize = (!dice.one_in(3)).then_some((scale as f32, zero_point, signed));
        Self { scales, bias, requantize }
    }

    fn apply(&self, sum: i128, scale: f32, bias: f32) -> f64 {
        let y = sum as f32 * scale + bias;
        let Some((step, zero_point, signed)) = self.requantize else { return y.into() };
        (f64::from(y / step).round_ties_even() + f64::from(zero_point))
            .clamp(least(signed), least(signed) + 255.0)
    }
}

impl ByteTrial {
    /// Fills `case`, and gives it any types and options.
    pub fn any(mut case: Case, dice: &mut Dice) -> Self {
        let signed = [dice.one_in(2), dice.one_in(2)];
        let range = dice.pick(&[Range::Whole, Range::Whole, Range::Ends, Range::Small]);
        case.a.fill(|| range.draw(signed[0], dice));
        case.b.fill(|| range.draw(signed[1], dice));
        // Every type of result holds it.
        case.out.data.fill(99.0.into());
        let any_i32 = |dice: &mut Dice| Value::from(f64::from(dice.roll() as i32));
        let zero_points = [0, 1].map(|operand| {
            let wild = dice.one_in(10);
            (!dice.one_in(3)).then(|| {
                filled(parameter(&case, operand, dice), &mut || match wild {
                    true => any_i32(dice),
                    false => range.draw(signed[operand], dice),
                })
            })
        });
        let bias = dice.one_in(2).then(|| {
            let limit = dice.pick(&[10.0, 1e4, 3e9]);
            filled(dice.broadcasting_to(&case.out.shape), &mut || any_i32(dice) % limit)
        });
        let scaling = (!dice.one_in(3)).then(|| Scaling::any(&case, range, dice));
        Self { signed, zero_points, bias, scaling, case }
    }

    /// An operand's value at each element of the result, in row-major order.
    fn spread(&self, array: Option<&Array>) -> Vec<f64> {
        let shape = &self.case.out.shape;
        let Some(array) = array else { return vec![0.0; shape.iter().product()] };
        let positions = array.positions_in(shape, array.shape.len());
        positions.into_iter().map(|position| array.data[position].re).collect()
    }

    /// In row-major order.
    fn sums(&self) -> Vec<i128> {
        let matrices = self.case.matrices();
        let ([m, n, k], [[a_row, a_col], [b_row, b_col], _]) = (matrices.sizes, matrices.strides);
        let line = |array: &Array, start: usize, stride: isize| -> Vec<i64> {
            (0..k).map(|p| array.data[step(start, stride, p)].re as i64).collect()
        };
        let [a_points, b_points] = self.zero_points.each_ref().map(|at| self.spread(at.as_ref()));
        let (biases, mut sums) = (self.spread(self.bias.as_ref()), Vec::new());
        for &[a, b, _] in &matrices.items {
            let cols = Vec::from_iter((0..n).map(|j| line(&self.case.b, step(b, b_col, j), b_row)));
            for row in (0..m).map(|i| line(&self.case.a, step(a, a_row, i), a_col)) {
                for col in &cols {
                    let [a_point, b_point, bias] =
                        [&a_points, &b_points, &biases].map(|values| values[sums.len()] as i64);
                    let mut sum = i128::from(bias);
                    for p in 0..k {
                        sum += i128::from(row[p] - a_point) * i128::from(col[p] - b_point);
                    }
                    sums.push(sum);
                }
            }
        }
        sums
    }

    fn run_as<A: Sample + int8::Byte, B: Sample + int8::Byte>(
        &self,
        placement: Placement,
        calls: &[Call],
        report: &mut Report<'_>,
    ) {
        let (a, b) =
            (Loaded::<A>::new(&self.case.a, placement), Loaded::<B>::new(&self.case.b, placement));
        let integers = [&self.zero_points[0], &self.zero_points[1], &self.bias]
            .map(|array| array.as_ref().map(|array| Loaded::<i32>::new(array, placement)));
        let [a_point, b_point, bias] = integers.each_ref().map(|at| at.as_ref().map(Loaded::view));
        let floats = |array| Loaded::<f32>::new(array, placement);
        let scales = self.scaling.as_ref().map(|scaling| scaling.scales.each_ref().map(floats));
        let scales = scales.as_ref().map(|scales| scales.each_ref().map(Loaded::view));
        let float_bias =
            self.scaling.as_ref().and_then(|scaling| scaling.bias.as_ref().map(floats));
        let float_bias = float_bias.as_ref().map(Loaded::view);
        let packed = calls.iter().find(|call| packs(call.entry));
        let packed = packed.map(|call| int8::Packed::new_with(call.options, b.view()).unwrap());
        for &call in calls {
            let mut product = match &packed {
                Some(packed) if packs(call.entry) => int8::Product::new(a.view(), packed),
                _ => int8::Product::new(a.view(), b.view()),
            };
            product = a_point.map_or(product, |point| product.zero_point_a(point));
            product = b_point.map_or(product, |point| product.zero_point_b(point));
            product = bias.map_or(product, |bias| product.bias(bias));
            let product = product.options(call.options);
            let output = Output { array: &self.case.out, placement, entry: call.entry };
            let (outcome, actual) = match (&self.scaling, scales) {
                (Some(scaling), Some([a, b])) => {
                    let scaled = product.scales(a, b);
                    let scaled = float_bias.map_or(scaled, |bias| scaled.bias(bias));
                    match scaling.requantize {
                        Some((scale, point, true)) => {
                            output.of(scaled.requantize(scale, point as i8))
                        }
                        Some((scale, point, false)) => {
                            output.of(scaled.requantize(scale, point as u8))
                        }
                        None => output.of(scaled),
                    }
                }
                _ => output.of(product),
            };
            report(call, outcome, &actual);
        }
    }
}

/// An array, and its elements in a buffer.
struct Loaded<'a, T>(&'a Array, Buffer<T>);

impl<'a, T: Sample> Loaded<'a, T> {
    fn new(array: &'a Array, placement: Placement) -> Self {
        Self(array, load(array, placement))
    }

    fn view(&self) -> TensorRef<'_, T> {
        view(self.0, &self.1).unwrap()
    }
}

/// Where a result of any type goes.
struct Output<'a> {
    array: &'a Array,
    placement: Placement,
    entry: Entry,
}

impl Output<'_> {
    /// What the call returns, and what the whole buffer then holds.
    fn of<T: Sample>(&self, product: int8::Product<T>) -> (Result<(), Error>, Vec<Value>) {
        let mut out = load::<T>(self.array, self.placement);
        let outcome = match self.entry {
            Entry::Eval => product.eval().map(|result| {
                assert_eq!(result.shape(), self.array.shape);
                assert_eq!(result.shape(), product.shape().unwrap());
                scatter(result.as_slice(), self.array, &mut out);
            }),
            _ => product.write_to(view_mut(self.array, &mut out).unwrap()),
        };
        (outcome, values(&out))
    }
}

impl Trial for ByteTrial {
    fn expected(&self) -> Expected {
        let sums = self.sums();
        let results: Vec<Value> = match &self.scaling {
            None => sums.into_iter().map(|sum| f64::from(sum as i32).into()).collect(),
            Some(scaling) => {
                let [a, b] = scaling.scales.each_ref().map(|scales| self.spread(Some(scales)));
                let bias = self.spread(scaling.bias.as_ref());
                let result = |at: usize| {
                    scaling.apply(sums[at], a[at] as f32 * b[at] as f32, bias[at] as f32)
                };
                (0..sums.len()).map(|at| result(at).into()).collect()
            }
        };
        let mut buffer = self.case.out.data.clone();
        scatter(&results, &self.case.out, &mut buffer);
        Expected::exactly(buffer)
    }

    fn entries(&self) -> Vec<Entry> {
        let all = [Entry::WriteTo, Entry::Eval, Entry::Packed];
        all.into_iter().filter(|entry| entry.takes(&self.case)).collect()
    }

    fn run(&self, calls: &[Call], report: &mut Report<'_>) {
        let run = match self.signed {
            [false, false] => Self::run_as::<u8, u8>,
            [false, true] => Self::run_as::<u8, i8>,
            [true, false] => Self::run_as::<i8, u8>,
            [true, true] => Self::run_as::<i8, i8>,
        };
        self.case.placements.iter().for_each(|&placement| run(self, placement, calls, report));
    }
}

#[test]
fn any_product_equals_the_reference() {
    for_all_sizes(1200, &|sizes, dice| {
        let case = bare_case(sizes, Takes::Broadcasting, dice);
        check_some(&ByteTrial::any(case, dice), dice);
    });
}

#[test]
fn empty_products_touch_nothing_but_their_biases() {
    let dice = &mut Dice::new(0);
    let sizes =
        [[0, 3, 4, 5], [2, 0, 4, 5], [2, 3, 0, 5], [0, 0, 0, 0], [2, 7, 17, 0], [1, 1, 1, 0]];
    for size in sizes.repeat(10) {
        for case in [Case::batch(size, DENSE), Case::layer(size, [Form::PaddedTransposed; 3])] {
            check(&ByteTrial::any(case.fenced(), dice));
        }
    }
}

/// Each factor holds one end of its type all along the depth, so that no terms cancel.
#[test]
fn sums_past_i32_wrap_unless_they_are_scaled() {
    let dice = &mut Dice::new(0);
    for signed in [[false, false], [false, true], [true, false], [true, true]] {
        let (m, n, k) = (dice.pick(&[2, 7]), 3, 140_001);
        let ends = |signed, len| (0..len).map(move |at| least(signed) + [255.0, 0.0][at % 2]);
        let a = Array::over(ends(signed[0], m), 0, &[m, k], &[1, 0]);
        let b = Array::over(ends(signed[1], n), 0, &[k, n], &[0, 1]);
        let case = Case::new(a, b, Array::dense(&[m, n], vec![99; m * n]));
        let trial =
            ByteTrial { signed, zero_points: [None, None], bias: None, scaling: None, case };
        check_some(&trial, dice);

        let mut scaling = Scaling::any(&trial.case, Range::Whole, dice);
        scaling.requantize = None;
        check_some(&ByteTrial { scaling: Some(scaling), ..trial }, dice);
    }
}

/// No element lies along an axis of length one or in an empty view, so any stride will do.
#[test]
fn strides_that_lead_nowhere_may_be_huge() {
    let dice = &mut Dice::new(0);
    for size in [[1, 1, 1, 1], [1, 1, 20, 5], [2, 0, 3, 0], [0, 2, 3, 4]].repeat(5) {
        let mut trial = ByteTrial::any(Case::batch(size, DENSE), dice);
        let Case { a, b, out, .. } = &mut trial.case;
        let parameters = trial.zero_points.iter_mut().chain([&mut trial.bias]).flatten();
        for Array { shape, strides, .. } in [a, b, out].into_iter().chain(parameters) {
            for (&len, stride) in shape.iter().zip(strides) {
                if len == 1 || shape.contains(&0) {
                    *stride = dice.pick(&[isize::MAX, isize::MIN]);
                }
            }
        }
        check(&trial);
    }
}
