//! Products with a table of items or of rows, against a plain loop.

use batchgemm::{
    BatchRule, Error, Items, Options, PackedStack, Plan, PlanInputs, Product, Rows, Tensor,
    TensorMut, TensorRef, contract,
};
use proptest::prelude::any;

use crate::harness::{
    Array, Buffer, Dice, Form, Placement, Sample, Value, elements, for_all, native_engines,
    on_threads, values, view, view_mut, with_helpers,
};

#[derive(Clone, Debug)]
enum Table {
    Items([Option<Vec<usize>>; 3]),
    Offsets(Vec<usize>),
    Choices { items: Vec<usize>, top: usize, weights: Option<Vec<f64>> },
}

/// A row of A times an item of B and a weight, which goes into a row of the output. Rows are counted
/// through all items.
struct Term {
    a_row: usize,
    b_item: usize,
    out_row: usize,
    weight: f64,
}

/// Its values are small integers, so that each type has one right result.
#[derive(Debug)]
struct Trial {
    table: Table,
    a: Array,
    b: Array,
    out: Array,
    bias: Option<Array>,
    scalars: [Value; 2],
    conjugate_b: bool,
}

fn drawn(dice: &mut Dice, len: usize, end: usize) -> Vec<usize> {
    (0..len).map(|_| dice.below(end)).collect()
}

fn any_form(dice: &mut Dice) -> Form {
    let scrambled = Form::Scrambled(dice.roll());
    dice.pick(&[Form::Dense, Form::Dense, Form::Dense, Form::Padded, Form::Transposed, scrambled])
}

/// m, n and k: mostly small, and now and then one of them beyond a block.
fn any_size(dice: &mut Dice) -> [usize; 3] {
    let mut size = [0; 3].map(|_| dice.pick(&[1, 2, 3, 4, 5, 5, 8, 9, 13, 16, 17, 23, 33]));
    match dice.below(12) {
        0 => size[dice.below(3)] = 0,
        1 | 2 => size[dice.below(3)] = dice.pick(&[130, 330, 1100]),
        _ => {}
    }
    size
}

impl Trial {
    fn of_items(dice: &mut Dice) -> Self {
        let [m, n, k] = any_size(dice);
        let products = dice.pick(&[0, 1, 2, 7, 30, 150]).min(2 + 400_000 / (m * n * k + 1));
        let mut lens = [0; 3];
        let lists = [0, 1, 2].map(|operand| {
            let is_listed = operand == products % 3 || dice.below(4) > 0;
            lens[operand] = if is_listed { 1 + dice.below(9) } else { dice.pick(&[1, products]) };
            is_listed.then(|| drawn(dice, products, lens[operand]))
        });
        let shapes = [vec![lens[0], m, k], vec![lens[1], k, n], vec![lens[2], m, n]];
        Self::new(Table::Items(lists), shapes, dice)
    }

    fn of_rows(dice: &mut Dice) -> Self {
        let ([tokens, n, k], experts, top) = (any_size(dice), 1 + dice.below(6), 1 + dice.below(3));
        let (items, rows) = (drawn(dice, tokens * top, experts), dice.pick(&[1, top]) * tokens);
        let (table, a_rows, out_rows) = match dice.below(3) {
            0 => {
                let mut offsets = [vec![0, tokens], drawn(dice, experts - 1, tokens + 1)].concat();
                offsets.sort_unstable();
                (Table::Offsets(offsets), tokens, tokens)
            }
            1 => (Table::Choices { items, top, weights: None }, rows, tokens * top),
            _ => {
                let weights = items.iter().map(|_| dice.pick(&[1.0, -1.0, 2.0, 0.0])).collect();
                (Table::Choices { items, top, weights: Some(weights) }, rows, tokens)
            }
        };
        Self::new(table, [vec![a_rows, k], vec![experts, k, n], vec![out_rows, n]], dice)
    }

    fn new(table: Table, shapes: [Vec<usize>; 3], dice: &mut Dice) -> Self {
        let n = shapes[1][2];
        let [a, b, out] = shapes.map(|shape| Array::formed(&shape, any_form(dice)));
        let bias = (dice.below(4) == 0).then(|| Array::formed(&[n], Form::Dense));
        let scalars = [[1.0, 1.0, 1.0, -2.0, 0.0], [0.0, 0.0, 0.0, 1.0, 3.0]];
        let scalars = scalars.map(|choices| dice.pick(&choices).into());
        let mut trial = Self { table, a, b, out, bias, scalars, conjugate_b: dice.below(8) == 0 };

        // What is not to be read stays poison.
        let mut value = || Value::new(dice.below(5) as f64 - 2.0, dice.below(3) as f64 - 1.0);
        let (terms, positions) = (trial.terms(), trial.b.positions());
        if scalars[0] != Value::ZERO {
            trial.a.fill(&mut value);
            let item_len = (trial.b.shape[1] * n).max(1);
            for (item, positions) in positions.chunks(item_len).enumerate() {
                if terms.iter().any(|term| term.b_item == item) {
                    positions.iter().for_each(|&position| trial.b.data[position] = value());
                }
            }
        }
        if scalars[1] != Value::ZERO {
            trial.out.fill(&mut value);
        }
        trial.bias.iter_mut().for_each(|bias| bias.fill(&mut value));
        trial
    }

    fn terms(&self) -> Vec<Term> {
        let term = |a_row, b_item, out_row| Term { a_row, b_item, out_row, weight: 1.0 };
        match &self.table {
            Table::Items(lists) => {
                let (m, arrays) = (self.a.shape[1], [&self.a, &self.b, &self.out]);
                let of_product = |product: usize| {
                    let [i, j, l] = [0, 1, 2].map(|operand| match &lists[operand] {
                        Some(list) => list[product],
                        None => product % arrays[operand].shape[0],
                    });
                    (0..m).map(move |row| term(i * m + row, j, l * m + row))
                };
                (0..lists.iter().flatten().next().unwrap().len()).flat_map(of_product).collect()
            }
            Table::Offsets(offsets) => (0..offsets.len() - 1)
                .flat_map(|item| (offsets[item]..offsets[item + 1]).map(move |row| (row, item)))
                .map(|(row, item)| term(row, item, row))
                .collect(),
            Table::Choices { items, top, weights } => {
                let of_choice = |(choice, &item)| {
                    let a_row = if self.a.shape[0] == items.len() { choice } else { choice / top };
                    weights.as_ref().map_or(term(a_row, item, choice), |weights| Term {
                        weight: weights[choice],
                        ..term(a_row, item, choice / top)
                    })
                };
                items.iter().enumerate().map(of_choice).collect()
            }
        }
    }

    /// The output's whole buffer, from the operands as `round` leaves them.
    fn expected(&self, round: fn(Value) -> Value) -> Vec<Value> {
        let read = |array: &Array| -> Vec<_> {
            array.positions().into_iter().map(|position| round(array.data[position])).collect()
        };
        let (a, b, [alpha, beta]) = (read(&self.a), read(&self.b), self.scalars);
        let (k, n, positions) = (self.b.shape[1], self.b.shape[2], self.out.positions());
        let mut sums = vec![Value::ZERO; positions.len()];
        for Term { a_row, b_item, out_row, weight } in self.terms() {
            for step in (0..k).filter(|_| alpha != Value::ZERO) {
                for col in 0..n {
                    let b = b[(b_item * k + step) * n + col];
                    let b = if self.conjugate_b { b.conj() } else { b };
                    sums[out_row * n + col] += weight * a[a_row * k + step] * b;
                }
            }
        }
        let (mut out, bias) = (self.out.data.clone(), self.bias.as_ref().map(read));
        for (index, (position, sum)) in positions.into_iter().zip(sums).enumerate() {
            let old = if beta == Value::ZERO { beta } else { beta * round(out[position]) };
            out[position] =
                alpha * sum + old + bias.as_ref().map_or(Value::ZERO, |bias| bias[index % n]);
        }
        out.into_iter().map(round).collect()
    }

    /// Directly and by a plan, with B as it is or packed, on each instruction set.
    fn check<T: Sample>(&self, dice: &mut Dice) {
        let expected = self.expected(|value| T::from_value(value).value());
        let placement = dice.pick(&[Placement::AfterFence, Placement::BeforeFence]);
        let load = |array| Buffer::new(&elements::<T>(array), placement);
        let (a, b, bias) = (load(&self.a), load(&self.b), self.bias.as_ref().map(load));
        let weights = match &self.table {
            Table::Choices { weights: Some(weights), .. } => {
                weights.iter().map(|&weight| T::from_value(weight.into())).collect()
            }
            _ => Vec::new(),
        };
        for options in native_engines() {
            let options = options.threads(dice.below(4));
            let (a_view, b_view) = (view(&self.a, &a).unwrap(), view(&self.b, &b).unwrap());
            let packs = dice.below(3) == 0 && self.b.shape[0] > 0;
            let stack = packs.then(|| PackedStack::new_with(options, b_view).unwrap());
            let product = stack
                .as_ref()
                .map_or(Product::new(a_view, b_view), |stack| Product::new(a_view, stack));
            let [alpha, beta] = self.scalars.map(T::scalar);
            let mut product = self.on(product, &weights).alpha(alpha).beta(beta).options(options);
            let mut inputs = if packs { PlanInputs::new(&a) } else { PlanInputs::new(&a).b(&b) };
            if let (Some(array), Some(bias)) = (&self.bias, &bias) {
                (product, inputs) = (product.bias(view(array, bias).unwrap()), inputs.bias(bias));
            }
            if self.conjugate_b {
                product = product.conjugate_b();
            }
            for plans in [false, true] {
                let mut out = load(&self.out);
                let out_view = view_mut(&self.out, &mut out).unwrap();
                let route = product.route(&out_view).unwrap();
                match plans {
                    true => Plan::new(product, &out_view).unwrap().run_with(inputs, &mut out),
                    false => product.write_to(out_view),
                }
                .unwrap();
                let found = values(&out);
                let differs = |(x, y): (&Value, &Value)| x != y && !(x.is_nan() && y.is_nan());
                assert_eq!(
                    found.iter().zip(&expected).position(differs),
                    None,
                    "{} by {route}, packed: {packs}, planned: {plans}\n{self:?}",
                    std::any::type_name::<T>()
                );
            }
        }
    }

    fn on<'a, T: Sample>(&'a self, product: Product<'a, T>, weights: &'a [T]) -> Product<'a, T> {
        match &self.table {
            Table::Items([a, b, output]) => {
                let items = a.as_ref().map_or(Items::new(), |list| Items::new().a(list));
                let items = b.as_ref().map_or(items, |list| items.b(list));
                product.items(output.as_ref().map_or(items, |list| items.output(list)))
            }
            Table::Offsets(offsets) => product.rows(Rows::by_offsets(offsets)),
            Table::Choices { items, top, weights: None } => {
                product.rows(Rows::by_index(items, *top))
            }
            Table::Choices { items, top, .. } => product.rows(Rows::weighted(items, weights, *top)),
        }
    }
}

/// A type for each way in which elements are summed.
const CHECKS: &[fn(&Trial, &mut Dice)] = &[
    Trial::check::<f32>,
    Trial::check::<f64>,
    Trial::check::<i32>,
    Trial::check::<i8>,
    #[cfg(feature = "half")]
    Trial::check::<half::bf16>,
    #[cfg(feature = "complex")]
    Trial::check::<num_complex::Complex32>,
];

fn holds(draw: fn(&mut Dice) -> Trial) {
    for_all(400, any::<u64>(), |seed| {
        let dice = &mut Dice::new(seed);
        let check = CHECKS[dice.below(CHECKS.len() + 2) % CHECKS.len()];
        check(&draw(dice), dice);
    });
}

#[test]
fn items_by_index_are_those_of_a_plain_loop() {
    holds(Trial::of_items);
}

#[test]
fn ragged_rows_are_those_of_a_plain_loop() {
    holds(Trial::of_rows);
}

/// Runs of several partial sums, several chunks of weighted rows, and blocks in both directions.
#[test]
fn long_tables_and_large_items() {
    let dice = &mut Dice::new(1);
    for ([m, n, k], products) in [([2, 3, 2], 80_000), ([130, 2, 1], 1200), ([330, 400, 3], 3)] {
        let lists = [5, 4, 2].map(|end| Some(drawn(dice, products, end)));
        let shapes = [vec![5, m, k], vec![4, k, n], vec![2, m, n]];
        let trial = Trial::new(Table::Items(lists), shapes, dice);
        Trial::check::<f32>(&trial.with_product(dice), dice);
    }
    for [tokens, n, k] in [[9000, 5, 3], [4100, 330, 1], [3, 2300, 4]] {
        let (items, weights) = (drawn(dice, 2 * tokens, 3), [2.0, -1.0].repeat(tokens));
        let shapes = [vec![tokens, k], vec![3, k, n], vec![tokens, n]];
        let trial =
            Trial::new(Table::Choices { items, top: 2, weights: Some(weights) }, shapes, dice);
        Trial::check::<f32>(&trial.with_product(dice), dice);
    }
}

impl Trial {
    /// Draws the rest again until alpha is not zero.
    fn with_product(mut self, dice: &mut Dice) -> Self {
        while self.scalars[0] == Value::ZERO {
            self = Self::new(self.table, [self.a.shape, self.b.shape, self.out.shape], dice);
        }
        self
    }
}

fn noise(shape: &[usize], dice: &mut Dice) -> Tensor<f32> {
    let values = (0..shape.iter().product()).map(|_| dice.below(2001) as f32 / 999.0 - 1.0);
    Tensor::from_vec(values.collect(), shape).unwrap()
}

#[test]
fn threads_and_plans_change_no_bit() {
    let dice = &mut Dice::new(2);
    let (blocks, large) = (noise(&[50, 13, 13], dice), noise(&[3, 300, 300], dice));
    let (x, experts) = (noise(&[90, 200], dice), noise(&[8, 200, 300], dice));
    let [i, j, l] = [50, 50, 70].map(|end| drawn(dice, 3000, end));
    let (choices, weights) = (drawn(dice, 270, 8), noise(&[270], dice));
    let products = [
        Product::new(&blocks, &blocks).items(Items::new().a(&i).b(&j).output(&l)),
        Product::new(&large, &large).items(Items::new().b(&[2_u32, 0, 1]).output(&[0_u32; 3])),
        Product::new(&x, &experts).rows(Rows::by_offsets(&[0_u32, 1, 1, 3, 40, 41, 41, 80, 90])),
        Product::new(&x, &experts).rows(Rows::by_index(&choices, 3)),
        Product::new(&x, &experts).rows(Rows::weighted(&choices, weights.as_slice(), 3)),
    ];
    let factors = [[&blocks; 2], [&large; 2], [&x, &experts], [&x, &experts], [&x, &experts]];
    on_threads(8, || {
        for (product, [a, b]) in products.into_iter().zip(factors) {
            for options in native_engines() {
                let serial = product.options(options.threads(1)).eval().unwrap();
                for threads in [2, 3, 8] {
                    let product = product.options(options.threads(threads));
                    let mut found = with_helpers(|| product.eval().unwrap());
                    assert!(found == serial, "{options:?} on {threads}");
                    let plan = Plan::new(product, &found.view_mut()).unwrap();
                    found.as_mut_slice().fill(f32::NAN);
                    plan.run(a.as_slice(), b.as_slice(), found.as_mut_slice()).unwrap();
                    assert!(found == serial, "{} on {threads}", plan.route());
                }
            }
        }
    });
}

#[test]
fn a_bad_table_is_named_before_anything_is_written() {
    let ones = |shape: &[usize]| TensorRef::new(&[1.0_f32; 12][..shape.iter().product()], shape);
    let (stack, x) = (ones(&[3, 2, 2]).unwrap(), ones(&[4, 2]).unwrap());
    let (of_items, of_rows) = (Product::new(stack, stack), Product::new(x, stack));
    let (good, bad) = ([0_u32, 2, 1, 1], [0_u32, 2, 3, 9]);
    let items = Items::new().a(&good).b(&good).output(&good);
    let offsets = |offsets: &'static [usize]| of_rows.rows(Rows::by_offsets(offsets));
    let by_index = |choices, top| of_rows.rows(Rows::by_index::<u32>(choices, top));
    let refusals = [
        (of_items.items(items.a(&bad)), "index 2 into A is 3, but there are only 3"),
        (of_items.items(items.b(&[0, 0, 0, usize::MAX])), "index 3 into B"),
        (of_items.items(items.output(&bad)), "index 2 into the output C is 3"),
        (of_items.items(items.b(&good[..3])), "the indices into B number 3, but must number 4"),
        (of_items.items(Items::new().b(&good)), "the items of A number 3, but must number 4"),
        (of_items.items(items).items(items), "one table"),
        (contract("bij,bjk->bik", stack, stack).items(items), "one table"),
        (of_items.items(items).batch_rule(BatchRule::Cyclic), "no batch rule"),
        (offsets(&[0, 3, 2, 4]), "offset 2 of the rows is 2"),
        (offsets(&[1, 1, 2, 4]), "offset 0 of the rows is 1"),
        (offsets(&[0, 5, 5, 4]), "offset 1 of the rows is 5"),
        (offsets(&[0, 1, 2, 3]), "offset 3 of the rows is 3"),
        (offsets(&[0, 4]), "the offsets number 2, but must number 4"),
        (by_index(&bad, 1), "index 2 into B is 3"),
        (by_index(&good[..3], 1), "the choices number 3, but must number 4"),
        (by_index(&good, 0), "at least one item"),
        (of_rows.rows(Rows::weighted(&good, &[1.0; 3], 1)), "the weights number 3"),
    ];
    for (index, (product, words)) in refusals.into_iter().enumerate() {
        let (mut out, shape) = ([7.0; 12], if index < 8 { &[3, 2, 2][..] } else { &[4, 2] });
        let len = shape.iter().product();
        let error = product.write_to(TensorMut::new(&mut out[..len], shape).unwrap()).unwrap_err();
        assert!(error.to_string().contains(words), "{error}, and not {words}");
        assert_eq!(out, [7.0; 12]);
    }

    let packed = PackedStack::new_with(Options::new(), stack).unwrap();
    assert!(matches!(Product::new(x, &packed).eval(), Err(Error::Unsupported { .. })));
    assert!(PackedStack::new(x).is_err() && PackedStack::new(ones(&[0, 2, 2]).unwrap()).is_err());
    // No output of this many items can be made.
    assert!(of_items.items(items.output(&[0, 0, 0, usize::MAX])).eval().is_err());
}
