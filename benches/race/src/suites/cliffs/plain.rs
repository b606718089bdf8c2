//! A drawn call as nested loops, in the order of the output and with no blocks. A sum is innermost,
//! unless the output's last axis is contiguous in every operand.

use super::{
    call::{Call, Operand, Operation},
    engine::{EPSILON, Real},
};

/// A loop: its length, and the strides of two inputs and of the output.
type Loop = (usize, [usize; 3]);

fn loops(call: &Call, operands: [&Operand; 3], letters: impl Iterator<Item = char>) -> Vec<Loop> {
    letters
        .map(|letter| (call.side(letter), operands.map(|operand| call.stride(operand, letter))))
        .collect()
}

/// Calls `run` with the offsets at which each pass of the innermost of `loops` starts.
fn nest(loops: &[Loop], at: [usize; 3], run: &mut impl FnMut([usize; 3], Loop)) {
    let step = |index: usize, strides: [usize; 3]| {
        [0, 1, 2].map(|operand| at[operand] + index * strides[operand])
    };
    match *loops {
        [] => unreachable!("every call has an axis"),
        [inner] => run(at, inner),
        [(len, strides), inner] => (0..len).for_each(|index| run(step(index, strides), inner)),
        [(len, strides), ..] => {
            (0..len).for_each(|index| nest(&loops[1..], step(index, strides), run))
        }
    }
}

/// `out = update(out, x, y)`, at every step of the loops over all axes.
fn update<T: Real>(
    call: &Call,
    operands: [&Operand; 3],
    [x, y]: [&[T]; 2],
    out: &mut [T],
    update: impl Fn(T, T, T) -> T,
) {
    let mut letters: Vec<char> = operands[2].stored.chars().collect();
    let last = *letters.last().expect("the output has an axis");
    for letter in operands[0].stored.chars().chain(operands[1].stored.chars()) {
        if !letters.contains(&letter) {
            letters.push(letter);
        }
    }
    if operands.iter().all(|operand| call.stride(operand, last) <= 1) {
        letters.sort_by_key(|&letter| letter == last);
    }
    nest(&loops(call, operands, letters.into_iter()), [0; 3], &mut |[i, j, l], (len, strides)| {
        let (x, y, out) = (&x[i..], &y[j..], &mut out[l..]);
        match strides {
            [1, 1, 1] => out[..len]
                .iter_mut()
                .zip(x)
                .zip(y)
                .for_each(|((out, &x), &y)| *out = update(*out, x, y)),
            [0, 1, 1] => {
                out[..len].iter_mut().zip(y).for_each(|(out, &y)| *out = update(*out, x[0], y))
            }
            [1, 0, 1] => {
                out[..len].iter_mut().zip(x).for_each(|(out, &x)| *out = update(*out, x, y[0]))
            }
            [a, b, 0] => {
                out[0] = (0..len)
                    .fold(out[0], |so_far, index| update(so_far, x[index * a], y[index * b]))
            }
            [a, b, c] => (0..len).for_each(|index| {
                out[index * c] = update(out[index * c], x[index * a], y[index * b])
            }),
        }
    });
}

fn add_products<T: Real>(call: &Call, operands: [&Operand; 3], factors: [&[T]; 2], out: &mut [T]) {
    update(call, operands, factors, out, |sum, x, y| sum + x * y);
}

/// Calls `line` with each line of `x` along an axis, and has it write that of `out`.
fn lines<T: Real>(
    call: &Call,
    (along, [from, to]): (char, [&Operand; 2]),
    x: &[T],
    out: &mut [T],
    line: impl Fn(&mut [T]),
) {
    let letters = to.stored.chars().filter(|&letter| letter != along).chain([along]);
    let mut buffer = Vec::new();
    nest(&loops(call, [from, from, to], letters), [0; 3], &mut |[i, _, l], (len, [a, _, c])| {
        buffer.clear();
        buffer.extend((0..len).map(|index| x[i + index * a]));
        line(&mut buffer);
        buffer.iter().enumerate().for_each(|(index, &value)| out[l + index * c] = value);
    });
}

fn sum<T: Real>(terms: impl Iterator<Item = T>) -> T {
    terms.fold(T::zero(), |sum, term| sum + term)
}

fn softmax<T: Real>(line: &mut [T], scale: T) {
    let peak = line.iter().fold(T::neg_infinity(), |peak, &x| peak.max(x));
    line.iter_mut().for_each(|x| *x = ((*x - peak) * scale).exp());
    let total = sum(line.iter().copied());
    line.iter_mut().for_each(|x| *x = *x / total);
}

fn layer_norm<T: Real>(line: &mut [T]) {
    let len = T::from_real(line.len() as f64);
    let mean = sum(line.iter().copied()) / len;
    let variance = sum(line.iter().map(|&x| (x - mean) * (x - mean))) / len;
    let factor = (variance + T::from_real(EPSILON)).sqrt().recip();
    line.iter_mut().for_each(|x| *x = (*x - mean) * factor);
}

pub fn run<T: Real>(call: &Call, inputs: &[Vec<T>], out: &mut [T]) {
    let (operands, output) = (&call.inputs, &call.output);
    let second = operands.len().min(2) - 1;
    let (all, factors) =
        ([&operands[0], &operands[second], output], [&inputs[0][..], &inputs[second]]);
    let temporary = |axes| {
        let operand = Operand::new(axes);
        let mut values = vec![T::zero(); call.len(&operand)];
        add_products(call, [all[0], all[1], &operand], factors, &mut values);
        (operand, values)
    };
    let is_sum = !matches!(
        call.operation,
        Operation::Softmax(_)
            | Operation::LayerNorm(_)
            | Operation::Mul
            | Operation::Exp
            | Operation::Pow
    );
    if is_sum && !call.adds_to_output {
        out.fill(if matches!(call.operation, Operation::Max(_)) {
            T::neg_infinity()
        } else {
            T::zero()
        });
    }
    match call.operation {
        Operation::Product | Operation::Contract => add_products(call, all, factors, out),
        Operation::Chain => {
            let (operand, values) = temporary("bmk");
            add_products(call, [&operand, &operands[2], output], [&values, &inputs[2]], out);
        }
        Operation::Sparse => {
            let ([k, n], [m, l]) = (
                ['k', 'n'].map(|axis| call.stride(all[1], axis)),
                ['m', 'n'].map(|axis| call.stride(output, axis)),
            );
            let ([offsets, columns], len) = (&call.pattern, call.side('n'));
            for (row, ends) in offsets.windows(2).enumerate() {
                for (&col, &value) in columns[ends[0]..ends[1]].iter().zip(&factors[0][ends[0]..]) {
                    let (dense, out) = (&factors[1][col * k..], &mut out[row * m..]);
                    match [n, l] {
                        [1, 1] => {
                            out[..len].iter_mut().zip(dense).for_each(|(sum, &x)| *sum += value * x)
                        }
                        _ => (0..len).for_each(|index| out[index * l] += value * dense[index * n]),
                    }
                }
            }
        }
        Operation::Softmax(along) => {
            lines(call, (along, [all[0], output]), factors[0], out, |line| softmax(line, T::one()))
        }
        Operation::LayerNorm(along) => {
            lines(call, (along, [all[0], output]), factors[0], out, layer_norm)
        }
        Operation::Sum(_) => update(call, all, factors, out, |sum, x, _| sum + x),
        Operation::Max(_) => update(call, all, factors, out, |peak, x, _| peak.max(x)),
        Operation::Norm(_) => {
            add_products(call, all, factors, out);
            out.iter_mut().for_each(|sum| *sum = sum.sqrt());
        }
        Operation::Mul => update(call, all, factors, out, |_, x, y| x * y),
        Operation::Exp => update(call, all, factors, out, |_, x, _| x.exp()),
        Operation::Pow => update(call, all, factors, out, |_, x, y| x.powf(y)),
        Operation::Attention => {
            let (operand, scores) = temporary("hqk");
            let (mut weights, scale) =
                (scores.clone(), T::from_real(call.side('d') as f64).sqrt().recip());
            lines(call, ('k', [&operand; 2]), &scores, &mut weights, |line| softmax(line, scale));
            add_products(call, [&operand, &operands[2], output], [&weights, &inputs[2]], out);
        }
    }
    if let Some((bias, values)) = operands.last().zip(inputs.last()).filter(|_| call.has_bias) {
        update(call, [bias, bias, output], [values, values], out, |sum, bias, _| sum + bias);
    }
}
