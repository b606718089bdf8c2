//! A SwiGLU layer of experts: against its products alone, on rows that are sorted already, and against
//! ggml's `mul_mat_id`.

use std::{cell::RefCell, convert::Infallible};

use anyhow::{Result, anyhow, bail, ensure};
use batchgemm::{
    Activation, Error, Gguf, Options, Packed, PackedStack, Product, ProductOf, RightOperand, Rows,
    TensorMut, TensorRef,
};
use bytemuck::cast_slice;
use fastrand::Rng;
use half::bf16;
use harness::{Bench, Contender, Table, Timer, Workload, against, ratio};
use peers::indexed::{Experts, Format};
use peers::narrow::Blocks;

use crate::expected::random;
use crate::ours;

const EXPERTS: usize = 32;
const TOP: usize = 4;
const WIDTH: usize = 1024;
const HIDDEN: usize = 512;
/// k and n of the gate, up and down projections.
const SIDES: [[usize; 2]; 3] = [[WIDTH, HIDDEN], [WIDTH, HIDDEN], [HIDDEN, WIDTH]];

pub fn run(bench: &Bench) -> Result<()> {
    println!(
        "{TOP} of {EXPERTS} experts of {WIDTH} by {HIDDEN}. With q4_0, A is rounded, as ggml rounds it.\n"
    );
    let table =
        Table::new(&["weights", "tokens", "      ms", "bare products", "   ggml", "one thread"]);
    let (options, len) = (ours::native(bench), EXPERTS * WIDTH * HIDDEN);
    let floats = || [1, 2, 3].map(|seed| random::<f32>(len, seed));
    for name in bench.selection_or(&["f32", "bf16", "q4_0"]) {
        let rows = match name {
            "f32" => {
                let stored = floats();
                Layer::dense(&stored, options, |a, b| Product::new(a, b))?.rows(
                    bench,
                    Format::F32,
                    stored.each_ref().map(|each| cast_slice(each)),
                )
            }
            "bf16" => {
                let stored =
                    floats().map(|each| Vec::from_iter(each.into_iter().map(bf16::from_f32)));
                let bytes = stored
                    .each_ref()
                    .map(|each| Vec::from_iter(each.iter().flat_map(|value| value.to_le_bytes())));
                Layer::dense(&stored, options, |a, b| Product::mixed(a, b))?.rows(
                    bench,
                    Format::Bf16,
                    bytes.each_ref().map(Vec::as_slice),
                )
            }
            "q4_0" => {
                let bytes = [1, 2, 3].map(|seed| {
                    harness::random_blocks(Blocks::Q4_0, len, &mut Rng::with_seed(seed))
                });
                let mut layer = Layer {
                    stacks: vec![],
                    each: vec![],
                    multiply: |a, b| Product::mixed(a, b).approximate(),
                };
                for (bytes, [k, n]) in bytes.iter().zip(SIDES) {
                    layer.stacks.push(PackedStack::from_gguf(Gguf::Q4_0, bytes, [k, n, EXPERTS])?);
                    for bytes in bytes.chunks(bytes.len() / EXPERTS) {
                        layer.each.push(Packed::from_gguf(Gguf::Q4_0, bytes, [k, n])?);
                    }
                }
                layer.rows(bench, Format::Q4_0, bytes.each_ref().map(Vec::as_slice))
            }
            _ => bail!("{name} is none of f32, bf16 and q4_0"),
        };
        rows?.into_iter().for_each(|row| table.row(&[&[name.to_owned()], &row[..]].concat()));
    }
    Ok(())
}

type Multiply<B> = for<'a> fn(TensorRef<'a, f32>, RightOperand<'a, B>) -> Product<'a, f32, f32, B>;

/// Each projection as a stack, and each expert of each on its own.
struct Layer<B>
where
    f32: ProductOf<f32, B>,
{
    stacks: Vec<PackedStack<B>>,
    each: Vec<Packed<B>>,
    multiply: Multiply<B>,
}

/// A result, which must be near to what a token and an expert at a time give.
struct Output {
    values: Vec<f32>,
    expected: Vec<f32>,
}

impl Workload for Output {
    fn reset(&mut self) {
        self.values.fill(f32::NAN);
    }

    /// Rounding A twice costs a percent or two of the typical element.
    fn check(&self) -> Result<()> {
        let squares = |pick: fn(f32, f32) -> f32| {
            self.values
                .iter()
                .zip(&self.expected)
                .map(|(&x, &y)| f64::from(pick(x, y)).powi(2))
                .sum::<f64>()
        };
        let error = (squares(|x, y| x - y) / squares(|_, y| y)).sqrt();
        ensure!(error < 0.03, "it is off by {error} of the result");
        Ok(())
    }
}

/// For products whose results nothing uses.
struct Unchecked;

impl Workload for Unchecked {
    fn reset(&mut self) {}

    fn check(&self) -> Result<()> {
        Ok(())
    }
}

impl<B: Copy + Sync> Layer<B>
where
    f32: ProductOf<f32, B, Scalar = f32>,
{
    fn dense(stored: &[Vec<B>; 3], options: Options, multiply: Multiply<B>) -> Result<Self>
    where
        B: batchgemm::Element,
    {
        let mut layer = Self { stacks: vec![], each: vec![], multiply };
        for (stored, [k, n]) in stored.iter().zip(SIDES) {
            let all = TensorRef::new(stored, &[EXPERTS, n, k])?.transposed();
            layer.stacks.push(PackedStack::new_with(options, all)?);
            for expert in 0..EXPERTS {
                layer.each.push(Packed::new_with(options, all.selected(0, expert)?)?);
            }
        }
        Ok(layer)
    }

    fn rows(
        &self,
        bench: &Bench,
        format: Format,
        matrices: [&[u8]; 3],
    ) -> Result<Vec<Vec<String>>> {
        let mut rng = Rng::with_seed(bench.seed);
        let measure = |tokens: usize| {
            let choices = Vec::from_iter(
                (0..tokens).flat_map(|_| rng.choose_multiple(0..EXPERTS as u32, TOP)),
            );
            let (sizes, weights) =
                ([EXPERTS, TOP, tokens, WIDTH, HIDDEN], &random(tokens * TOP, 4));
            self.measure(bench, &Experts { sizes, format, matrices, choices: &choices, weights })
        };
        bench.sizes([1, 16, 512]).into_iter().map(measure).collect()
    }

    fn measure(&self, bench: &Bench, layer: &Experts<'_>) -> Result<Vec<String>> {
        let (Experts { sizes: [_, _, tokens, ..], choices, weights, .. }, options) =
            (*layer, ours::native(bench));
        let values = random::<f32>(tokens * WIDTH, 5);
        let x = TensorRef::new(&values, &[tokens, WIDTH])?;
        let single = |a, projection: usize, expert: usize| {
            (self.multiply)(a, (&self.each[projection * EXPERTS + expert]).into()).options(options)
        };

        let mut expected = vec![0.0; tokens * WIDTH];
        for (choice, (&expert, &weight)) in choices.iter().zip(weights).enumerate() {
            let token = x.selected(0, choice / TOP)?;
            let gated = single(token, 0, expert as usize).activation(Activation::Silu).eval()?;
            let hidden = (self.multiply)(token, (&self.each[EXPERTS + expert as usize]).into())
                .scale(&gated)
                .eval()?;
            let sum = TensorMut::new(&mut expected[choice / TOP * WIDTH..], &[WIDTH])?;
            (self.multiply)(hidden.view(), (&self.each[2 * EXPERTS + expert as usize]).into())
                .alpha(weight)
                .beta(1.0)
                .write_to(sum)?;
        }
        let (output, nothing) =
            (RefCell::new(Output { values: expected.clone(), expected }), RefCell::new(Unchecked));

        let whole = |name, options: Options| {
            let ([mut gated, mut hidden], shape) =
                ([(); 2].map(|()| vec![0.0; choices.len() * HIDDEN]), [choices.len(), HIDDEN]);
            Contender::new(name, &output, move |output| -> Result<(), Error> {
                let chosen = |projection: usize| {
                    (self.multiply)(x, (&self.stacks[projection]).into())
                        .rows(Rows::by_index(choices, TOP))
                        .options(options)
                };
                chosen(0)
                    .activation(Activation::Silu)
                    .write_to(TensorMut::new(&mut gated, &shape)?)?;
                chosen(1)
                    .scale(TensorRef::new(&gated, &shape)?)
                    .write_to(TensorMut::new(&mut hidden, &shape)?)?;
                let down =
                    (self.multiply)(TensorRef::new(&hidden, &shape)?, (&self.stacks[2]).into());
                down.rows(Rows::weighted(choices, weights, TOP))
                    .options(options)
                    .write_to(TensorMut::new(&mut output.values, &[tokens, WIDTH])?)
            })
        };
        let (sorted, mut results) =
            (random::<f32>(choices.len() * WIDTH, 6), vec![0.0; choices.len() * WIDTH]);
        let counts = Vec::from_iter(
            (0..EXPERTS as u32)
                .map(|expert| choices.iter().filter(|&&choice| choice == expert).count()),
        );
        let bare = Contender::new("bare", &nothing, |_| -> Result<(), Error> {
            for (projection, [k, n]) in SIDES.into_iter().enumerate() {
                let mut start = 0;
                for (expert, &rows) in counts.iter().enumerate().filter(|(_, rows)| **rows > 0) {
                    let a = TensorRef::new(&sorted[start * k..], &[rows, k])?;
                    single(a, projection, expert)
                        .write_to(TensorMut::new(&mut results[start * n..], &[rows, n])?)?;
                    start += rows;
                }
            }
            Ok(())
        });
        let mut rivals = vec![bare, whole("alone", options.threads(1))];
        for (way, forward) in
            bench.peers.experts(layer).map_err(|reason| anyhow!("ggml: {reason}"))?
        {
            let values = &values;
            let run = move |output: &mut Output| {
                forward(values, &mut output.values);
                Ok::<_, Infallible>(())
            };
            rivals.push(Contender::new("ggml", &output, run).way(&way));
        }
        let outcome =
            Timer { keep_all: true, ..bench.timer }.race(whole("layer", options), rivals)?;
        Ok(vec![
            tokens.to_string(),
            format!("{:.3}", outcome.seconds * 1e3),
            against(outcome.required("bare")?.ratio, 0.95),
            against(outcome.of("ggml").map(|rival| rival.ratio), 1.0),
            ratio(outcome.required("alone")?.ratio),
        ])
    }
}
