//! Attention against plain loops in `f64`: any strides, against unreadable pages, on any threads.

use batchgemm::{
    Error, Options, Tensor, TensorRef,
    math::{Attention, Float, StorageOf},
};
use proptest::{prelude::*, sample::select};

use crate::harness::{
    Array, Buffer, Dice, Form, Placement, Sample, elements, engines, for_all, on_threads, view,
    view_mut, with_helpers,
};

#[derive(Clone, Copy, Debug)]
struct Recipe {
    /// The items of the queries and of the keys, which are equal or one.
    items: [usize; 2],
    key_heads: usize,
    group_size: usize,
    tokens: usize,
    keys: usize,
    dims: [usize; 2],
    is_causal: bool,
    /// The axes of the scores that the mask repeats along, as bits.
    mask: Option<u8>,
    /// It may have lengths, a window, and pages that hold a few more keys.
    is_served: bool,
    seed: u64,
}

/// An operand, with its elements in row-major order too.
struct Operand<T> {
    array: Array,
    buffer: Buffer<T>,
    values: Vec<f64>,
}

impl<T: Sample> Operand<T> {
    fn new(shape: &[usize], dice: &mut Dice, mut value: impl FnMut(&mut Dice) -> f64) -> Self {
        let odd = [Form::Scrambled(dice.roll()), Form::Overlapping(dice.roll())];
        let form =
            dice.pick(&[Form::Dense, Form::Dense, Form::Padded, Form::Transposed, odd[0], odd[1]]);
        let mut array = Array::formed(shape, form);
        if dice.one_in(3) {
            // The heads of a token lie side by side.
            array = Array::formed(&[shape[0], shape[2], shape[1], shape[3]], Form::Dense);
            array.shape.swap(1, 2);
            array.strides.swap(1, 2);
        }
        array.fill(|| value(dice).into());
        let placement =
            dice.pick(&[Placement::Heap, Placement::AfterFence, Placement::BeforeFence]);
        let buffer = Buffer::new(&elements::<T>(&array), placement);
        let values = array.positions().into_iter().map(|at| buffer[at].value().re).collect();
        Self { array, buffer, values }
    }

    fn view(&self) -> TensorRef<'_, T> {
        view(&self.array, &self.buffer).unwrap()
    }

    /// The last axis at an index of the other three, each of which broadcasts.
    fn row(&self, index: [usize; 3]) -> &[f64] {
        let shape = &self.array.shape;
        let row = index.iter().zip(shape).fold(0, |row, (index, len)| row * len + index % len);
        &self.values[row * shape[3]..][..shape[3]]
    }
}

fn uniform(dice: &mut Dice) -> f64 {
    dice.below(1 << 24) as f64 / f64::from(1 << 22) - 2.0
}

fn hold<T: Float + Sample, K: StorageOf<T> + Sample>(recipe: Recipe, epsilon: f64) {
    let Recipe { items, key_heads, group_size, tokens, keys, dims: [dim, value_dim], .. } = recipe;
    let (dice, heads, all) =
        (&mut Dice::new(recipe.seed), key_heads * group_size, items[0].max(items[1]));
    let q = Operand::<T>::new(&[items[0], heads, tokens, dim], dice, uniform);
    let mut has = || recipe.is_served && !dice.one_in(3);
    let [has_pages, has_lengths, has_window] = [has(), has(), has()];
    let page = if has_pages { dice.pick(&[1, 3, 16, 16, 40, 300]) } else { keys.max(1) };
    let (entries, pages) = (keys.div_ceil(page), 1 + keys / page);
    let keys = entries * page;
    let cache = if has_pages { [pages, key_heads, page] } else { [items[1], key_heads, keys] };
    let [k, v] =
        recipe.dims.map(|dim| Operand::<K>::new(&[&cache[..], &[dim]].concat(), dice, uniform));
    let all = if has_pages { items[0] } else { all };
    let lengths =
        Vec::from_iter((0..all).map(|_| if has_lengths { dice.below(keys + 1) } else { keys }));
    let window = has_window.then(|| 1 + dice.below(keys + 2));
    let visible = |item: usize, token: usize| match recipe.is_causal || has_window {
        true => {
            let end = (lengths[item] + token + 1).saturating_sub(tokens);
            end.saturating_sub(window.unwrap_or(end))..end
        }
        false => 0..lengths[item],
    };
    // An entry that holds no visible key names no page.
    let mut table = vec![u32::MAX; all * entries];
    for item in 0..all {
        for key in visible(item, 0).start.saturating_sub(usize::from(tokens == 0))..lengths[item] {
            table[item * entries + key / page] = dice.below(pages) as u32;
        }
    }
    let mask = recipe.mask.map(|repeats| {
        let mut shape = [all, heads, tokens, keys];
        (0..4).filter(|axis| repeats >> axis & 1 == 1).for_each(|axis| shape[axis] = 1);
        // Single keys are hidden, or also whole stretches of rows and of keys.
        let (stretch, mut is_hidden) = (dice.pick(&[1 << 30, 40, 3000]), false);
        Operand::<T>::new(&shape, dice, |dice| {
            is_hidden ^= dice.one_in(stretch);
            if is_hidden || dice.one_in(3) { f64::NEG_INFINITY } else { 3.0 * uniform(dice) }
        })
    });
    let scale = dice.pick(&[None, None, Some(0.5), Some(-0.125)]);
    let factor = scale.unwrap_or((dim.max(1) as f64).sqrt().recip());

    let out = Array::formed(
        &[all, heads, tokens, value_dim],
        dice.pick(&[Form::Dense, Form::Padded, Form::Scrambled(recipe.seed)]),
    );
    let (mut expected, mut positions) =
        (vec![f64::NAN; out.data.len()], out.positions().into_iter());
    for row in 0..all * heads * tokens {
        let (item, head, token) = (row / tokens / heads, row / tokens % heads, row % tokens);
        let (mut sums, mut total) = (vec![0.0; value_dim], 0.0);
        let (query, terms) =
            (q.row([item, head, token]), mask.as_ref().map(|mask| mask.row([item, head, token])));
        for key in visible(item, token) {
            let at = match has_pages {
                true => {
                    [table[item * entries + key / page] as usize, head / group_size, key % page]
                }
                false => [item, head / group_size, key],
            };
            let dot: f64 = query.iter().zip(k.row(at)).map(|(q, k)| q * k).sum();
            let weight = (factor * dot + terms.map_or(0.0, |terms| terms[key % terms.len()])).exp();
            sums.iter_mut().zip(v.row(at)).for_each(|(sum, value)| *sum += weight * value);
            total += weight;
        }
        for (sum, position) in sums.into_iter().zip(&mut positions) {
            expected[position] = if total == 0.0 { 0.0 } else { sum / total };
        }
    }
    // Each score is off by some roundings of the sum of its terms' sizes, and so is its weight.
    let tolerance = 4.0 * epsilon * (8.0 + (keys as f64).sqrt() + factor.abs() * dim as f64);

    let mut attention = Attention::new(q.view(), k.view(), v.view());
    attention = if recipe.is_causal { attention.causal() } else { attention };
    attention = window.map_or(attention, |keys| attention.window(keys));
    attention = if has_lengths { attention.lengths(&lengths) } else { attention };
    attention = if has_pages { attention.pages(&table) } else { attention };
    attention = mask.as_ref().map_or(attention, |mask| attention.mask(mask.view()));
    attention = scale.map_or(attention, |scale| attention.scale(T::from_value(scale.into())));
    assert_eq!(attention.shape().unwrap(), out.shape);
    for options in engines() {
        let mut buffer = Buffer::new(&elements::<T>(&out), Placement::BeforeFence);
        attention
            .options(options.threads(1))
            .write_to(view_mut(&out, &mut buffer).unwrap())
            .unwrap();
        for (position, (found, expected)) in buffer.iter().zip(&expected).enumerate() {
            let found = found.value().re;
            let agrees =
                (found - expected).abs() <= tolerance || (found.is_nan() && expected.is_nan());
            assert!(
                agrees,
                "position {position} holds {found}, not {expected}: {recipe:?}, {options:?}"
            );
        }
        let threaded = attention.options(options).threads(2 + dice.below(4)).eval().unwrap();
        assert!(threaded.view() == view(&out, &buffer).unwrap(), "{recipe:?}, {options:?}");
    }
}

fn hold_any(recipe: Recipe) {
    let single = f32::EPSILON.into();
    match recipe.seed % 5 {
        0 => hold::<f64, f64>(recipe, f64::EPSILON),
        #[cfg(feature = "half")]
        1 => hold::<f32, half::f16>(recipe, single),
        #[cfg(feature = "half")]
        2 => hold::<f32, half::bf16>(recipe, single),
        _ => hold::<f32, f32>(recipe, single),
    }
}

fn hold_drawn(cases: u64, tokens: BoxedStrategy<usize>, keys: BoxedStrategy<usize>) {
    let dim = || prop_oneof![1 => Just(0), 8 => 1..20_usize, 4 => 20..80_usize, 2 => Just(64)];
    let heads = (select(&[[1, 1], [1, 1], [2, 2], [2, 1], [1, 2]]), 1..3_usize, 1..4_usize);
    let rest = (any::<bool>(), proptest::option::of(any::<u8>()), any::<u64>());
    let recipes = (heads, tokens, keys, [dim(), dim()], rest).prop_map(
        |((items, key_heads, group_size), tokens, keys, dims, (is_causal, mask, seed))| Recipe {
            items,
            key_heads,
            group_size,
            tokens,
            keys,
            dims,
            is_causal,
            mask,
            is_served: seed >> 63 == 1,
            seed,
        },
    );
    for_all(cases, recipes, |recipe| on_threads(5, || hold_any(recipe)));
}

#[test]
fn short_sequences() {
    hold_drawn(400, (0..40_usize).boxed(), (0..40_usize).boxed());
}

/// These go query by query, with no products.
#[test]
fn few_keys() {
    hold_drawn(150, (1..4_usize).boxed(), (0..10_usize).boxed());
    hold_drawn(50, (1..60_usize).boxed(), (1..3_usize).boxed());
}

/// Even so few keys then make partial sums, which threads may share out.
#[test]
fn few_keys_of_the_widest_head_have_the_same_bits_on_any_threads() {
    let dice = &mut Dice::new(0);
    let values = Vec::from_iter((0..16 << 16).map(|_| uniform(dice) as f32));
    let keys = TensorRef::new(&values, &[16, 1 << 16]).unwrap();
    let attention = Attention::new(keys.sliced(0, ..1).unwrap(), keys, keys).scale(1e-5);
    let on = |threads| attention.threads(threads).eval().unwrap();
    on_threads(2, || assert!(on(1) == on(2)));
}

#[test]
fn few_queries_against_a_long_cache() {
    hold_drawn(90, (1..10_usize).boxed(), prop_oneof![40..1100_usize, 512..522_usize].boxed());
}

#[test]
fn several_blocks_of_queries_and_of_keys() {
    hold_drawn(36, (20..130_usize).boxed(), prop_oneof![40..560_usize, 256..275_usize].boxed());
    for (seed, [tokens, keys]) in (0..).zip([[800, 800], [830, 270], [300, 777], [513, 513]]) {
        let (items, dims, mask) = ([1, 1], [8, 5], None);
        hold_any(Recipe {
            items,
            key_heads: 1,
            group_size: 1,
            tokens,
            keys,
            dims,
            is_causal: true,
            mask,
            is_served: false,
            seed,
        });
    }
}

/// One strip of queries on one head of keys leaves the threads only the keys to share out.
#[test]
fn threads_share_out_the_keys() {
    let calls = [(1, 1, None), (4, 1, Some(0)), (2, 5, None), (1, 24, Some(6)), (3, 2, Some(3))];
    for (seed, (group_size, tokens, mask)) in (0..).zip(calls) {
        let (items, key_heads, keys, dims, is_causal) = ([1, 1], 1, 6001, [24, 17], tokens > 1);
        let recipe = Recipe {
            items,
            key_heads,
            group_size,
            tokens,
            keys,
            dims,
            is_causal,
            mask,
            is_served: false,
            seed,
        };
        on_threads(5, || with_helpers(|| hold_any(recipe)));
    }
}

#[test]
fn many_queries_without_dimensions_average_the_values() {
    let (queries, keys) = (Tensor::zeros(&[100, 0]).unwrap(), Tensor::zeros(&[512, 0]).unwrap());
    let values = column((0..512).map(|key| key as f32));
    let y = Attention::new(&queries, &keys, &values).eval().unwrap();
    assert_eq!(y.into_vec(), [255.5; 100]);
}

fn column(values: impl IntoIterator<Item = f32>) -> Tensor<f32> {
    let values = Vec::from_iter(values);
    let len = values.len();
    Tensor::from_vec(values, &[len, 1]).unwrap()
}

/// Their exponentials leave the range, and the greatest comes in the last block.
#[test]
fn huge_scores_pick_one_value() {
    let keys = column((0..1500).map(|key| key as f32));
    for (tokens, options) in
        [2, 50].into_iter().flat_map(|tokens| engines().into_iter().map(move |o| (tokens, o)))
    {
        let queries = column([1e30, -1e30].repeat(tokens / 2));
        let y = Attention::new(&queries, &keys, &keys).options(options).eval().unwrap();
        assert_eq!(y.into_vec(), [1499.0, 0.0].repeat(tokens / 2));
    }
}

#[test]
fn what_is_not_finite_reaches_the_rows_that_see_it() {
    let attend = |keys: [f32; 3], values: [f32; 3], mask: f32| {
        let (queries, keys, values) = (column([1.0; 3]), column(keys), column(values));
        let mask = column([0.0, mask, 0.0]);
        // One head goes query by query, and many that share the keys by products.
        let [one, many] = [1, 20].map(|heads| {
            let queries = queries.view().broadcast(&[heads, 3, 1]).unwrap();
            let y = Attention::new(queries, &keys, &values).causal().mask(&mask).eval().unwrap();
            format!("{:?}", &y.as_slice()[..3])
        });
        assert_eq!(one, many);
        one
    };
    let values = [2.0, 4.0, 6.0];
    assert_eq!(attend([0.0, 0.0, f32::NAN], values, 0.0), "[2.0, 3.0, NaN]");
    assert_eq!(attend([0.0, 0.0, f32::INFINITY], values, 0.0), "[2.0, 3.0, NaN]");
    assert_eq!(attend([0.0; 3], values, f32::NAN), "[2.0, NaN, 4.0]");
    // The least float, with which some models mask, hides nothing from a row that has only it.
    assert_eq!(attend([0.0; 3], values, f32::MIN), "[2.0, 3.0, 4.0]");
    assert_eq!(attend([0.0; 3], [f32::NAN, 4.0, 6.0], f32::NEG_INFINITY), "[NaN, 0.0, NaN]");
}

#[test]
fn one_head_of_queries_meets_each_head_of_keys() {
    let keys = Tensor::from_vec(vec![1e3, 0.0, 0.0, 1e3], &[2, 2, 1]).unwrap();
    let values = Tensor::from_vec(vec![2.0, 3.0, 5.0, 7.0], &[2, 2, 1]).unwrap();
    let y = Attention::new(&column([1.0, -1.0]), &keys, &values).eval().unwrap();
    assert_eq!(y.into_vec(), [2.0, 3.0, 7.0, 5.0]);
}

/// Pages of 2 are gathered, and so are those of many queries. The others are multiplied where they lie.
#[test]
fn pages_keep_what_is_not_finite_from_the_rows_that_do_not_see_it() {
    for (page, tokens) in [(2, 3), (16, 3), (16, 30)] {
        let table = Vec::from_iter((0..64 / page).rev());
        let mut values = vec![2.0_f32; 64];
        // The last key, and the last one that only the first query's window holds.
        for key in [63, 64 - tokens - 19] {
            values[table[key / page] * page + key % page] = f32::INFINITY;
        }
        let values = Tensor::from_vec(values, &[64 / page, 1, page, 1]).unwrap();
        let (queries, keys) = (column(vec![0.0; tokens]), Tensor::zeros(values.shape()).unwrap());
        let y = Attention::new(&queries, &keys, &values).pages(&table).window(20).eval().unwrap();
        let mut expected = vec![2.0; tokens];
        (expected[0], expected[tokens - 1]) = (f32::INFINITY, f32::INFINITY);
        assert_eq!(y.into_vec(), expected);
    }
}

/// The first blocks of keys, and the first panels of a block, are skipped.
#[test]
fn a_window_equals_its_mask() {
    let (tokens, keys, dice) = (300, 777, &mut Dice::new(0));
    let mut random = |len| {
        Tensor::from_vec(Vec::from_iter((0..len * 5).map(|_| uniform(dice))), &[len, 5]).unwrap()
    };
    let (q, k, v) = (random(tokens), random(keys), random(keys));
    for (window, options) in
        [1, 70, 333].into_iter().flat_map(|it| engines().into_iter().map(move |o| (it, o)))
    {
        let is_seen = |at: usize| (at / keys + keys - tokens).wrapping_sub(at % keys) < window;
        let band =
            Vec::from_iter((0..tokens * keys).map(|at| f64::from(u8::from(is_seen(at))).ln()));
        let band = TensorRef::new(&band, &[tokens, keys]).unwrap();
        // A mask that hides nothing outright skips nothing.
        let finite =
            Tensor::from_vec(band.iter().map(|term| term.max(-1e9)).collect(), band.shape())
                .unwrap();
        let attention = Attention::new(&q, &k, &v).options(options);
        let expected = attention.mask(&finite).eval().unwrap();
        for found in [attention.window(window), attention.mask(band)] {
            batchgemm::math::approx::assert_abs_diff_eq!(
                found.eval().unwrap(),
                expected,
                epsilon = 1e-13
            );
        }
    }
}

#[test]
fn tables_that_do_not_fit_are_refused() {
    let ones = |shape: &[usize]| TensorRef::new(&[1.0_f32], &[]).unwrap().broadcast(shape).unwrap();
    let (q, cache) = (ones(&[2, 1, 1, 4]), ones(&[2, 1, 5, 4]));
    let attention = Attention::new(q, cache, cache);
    #[rustfmt::skip]
    let refusals = [
        (attention.window(0), "the window of an attention must hold a key"),
        (attention.lengths(&[5_u32]), "the lengths number 1, but must number 2"),
        (attention.lengths(&[5_u32, 6]), "sequence 1 has length 6, but there are only 5 keys"),
        (attention.pages(&[0_u32; 3]), "the entries of the page table number 3, but must number 4"),
        (attention.pages(&[0_u32; 4]).lengths(&[11_u32, 0]), "sequence 0 has length 11, but there are only 10 keys"),
        (attention.pages(&[0_u32, 9, 1, 2]).lengths(&[5_u32, 6]), "index 3 into K is 2, but there are only 2 items"),
        (Attention::new(q, ones(&[1, 5, 4]), cache).pages(&[0_u32; 2]), "K has shape [1, 5, 4], but its rank must be 4"),
        (Attention::new(q, cache, ones(&[1, 1, 5, 4])).pages(&[0_u32; 2]), "axis 0 of V, of shape [1, 1, 5, 4], does not match K, of shape [2, 1, 5, 4]"),
    ];
    for (attention, message) in refusals {
        assert_eq!(attention.eval().unwrap_err().to_string(), message);
    }
}

#[test]
fn a_scale_that_is_not_finite_is_refused() {
    let x = column([1.0]);
    for scale in [f32::NAN, f32::INFINITY] {
        let error = Attention::new(&x, &x, &x).scale(scale).eval().unwrap_err();
        assert_eq!(error.to_string(), "the scale of an attention must be finite");
    }
}

/// The scores never exist, so they may be more than any view could hold.
#[test]
fn a_mask_fits_scores_beyond_the_address_space() {
    let half = 1 << (usize::BITS / 2);
    let ones = |shape: &[usize]| TensorRef::new(&[1.0_f32], &[]).unwrap().broadcast(shape).unwrap();
    let attention = Attention::new(ones(&[half, 1]), ones(&[half, 1]), ones(&[half, 0]));
    assert_eq!(attention.mask(ones(&[half])).eval().unwrap().shape(), [half, 0]);
}

#[test]
fn shapes_broadcast_or_are_refused() {
    let ones = |shape: &[usize]| TensorRef::new(&[1.0_f32], &[]).unwrap().broadcast(shape).unwrap();
    let shape = |[q, k, v]: [&[usize]; 3]| match Attention::new(ones(q), ones(k), ones(v)).eval() {
        Ok(result) => format!("{:?}", result.shape()),
        Err(error) => error.to_string(),
    };
    #[rustfmt::skip]
    let cases: [([&[usize]; 3], &str); 15] = [
        ([&[5, 4], &[3, 7, 4], &[3, 7, 2]], "[3, 5, 2]"),
        ([&[2, 1, 5, 4], &[7, 4], &[3, 7, 2]], "[2, 3, 5, 2]"),
        ([&[5, 4], &[3, 4], &[3, 2]], "[5, 2]"),
        ([&[6, 5, 4], &[3, 4], &[2, 3, 2]], "[6, 5, 2]"),
        ([&[5, 4], &[7, 1, 3, 4], &[3, 2]], "[7, 1, 5, 2]"),
        ([&[2, 1, 1, 1, 1, 6, 5, 4], &[0, 3, 3, 4], &[3, 2]], "[2, 1, 1, 1, 0, 6, 5, 2]"),
        ([&[0, 5, 4], &[0, 3, 4], &[0, 3, 2]], "[0, 5, 2]"),
        ([&[4], &[3, 4], &[3, 2]], "Q has shape [4], but its rank must be from 2 to 8"),
        ([&[5, 4], &[3, 2], &[3, 2]], "axis 1 of K, of shape [3, 2], does not match Q, of shape [5, 4]"),
        ([&[5, 4], &[3, 4], &[1, 2]], "axis 0 of V, of shape [1, 2], does not match K, of shape [3, 4]"),
        ([&[6, 5, 4], &[2, 3, 4], &[3, 3, 2]], "axis 0 of V, of shape [3, 3, 2], does not match K, of shape [2, 3, 4]"),
        ([&[2, 1, 5, 4], &[3, 4], &[3, 1, 3, 2]], "axis 0 of Q, of shape [2, 1, 5, 4], does not match V, of shape [3, 1, 3, 2]"),
        ([&[6, 5, 4], &[4, 3, 4], &[3, 2]], "the queries have 6 heads, which is no multiple of the 4 of the keys"),
        ([&[6, 5, 4], &[0, 3, 4], &[3, 2]], "the queries have 6 heads, which is no multiple of the 0 of the keys"),
        ([&[1, 1 << 30], &[1, 1 << 30], &[1, 1]], "a head has more than 65,536 dimensions"),
    ];
    for (shapes, expected) in cases {
        assert_eq!(shape(shapes), expected);
    }

    let attention =
        Attention::new(ones(&[5, 4]), ones(&[3, 4]), ones(&[3, 2])).options(Options::new());
    for (attention, shape) in [(attention.mask(ones(&[5, 2])), [5, 2]), (attention, [2, 5])] {
        let mut out = Tensor::from_vec(vec![7.0; 10], &shape).unwrap();
        assert!(matches!(attention.write_to(out.view_mut()), Err(Error::WrongShape { .. })));
        assert_eq!(out.as_slice(), [7.0; 10]);
    }
}
