use batchgemm_candle::Attention;
use candle_core::{DType, Device, Result, Tensor, Var};

use crate::support::{FLOATS, Plain, assert_refused, indices, layouts, sample};

#[derive(Clone, Copy, Default)]
struct Choices<'a> {
    scale: Option<f64>,
    is_causal: bool,
    mask: Option<&'a Tensor>,
}

/// For operands of four axes, of which the queries have the whole batch.
fn plain_loops([q, k, v]: [&Tensor; 3], choices: Choices) -> Result<Plain> {
    let ((items, heads, tokens, dim), (_, key_heads, keys, value_dim)) = (q.dims4()?, v.dims4()?);
    let (q, k, v) = (Plain::of(q)?, Plain::of(k)?, Plain::of(v)?);
    let mask = choices.mask.map_or(Ok(Plain::zeros(&[])), Plain::of)?;
    let scale = choices.scale.unwrap_or(1.0 / (dim as f64).sqrt());
    let mut y = Plain::zeros(&[items, heads, tokens, value_dim]);
    for query in indices(&[items, heads, tokens]) {
        let head = [query[0], query[1] / (heads / key_heads)];
        let weight = |key| {
            let dot: f64 = (0..dim).map(|at| q.get(&query, &[at]) * k.get(&head, &[key, at])).sum();
            let is_hidden = choices.is_causal && key + tokens > query[2] + keys;
            if is_hidden { 0.0 } else { (scale * dot + mask.get(&query, &[key])).exp() }
        };
        let weights: Vec<_> = (0..keys).map(weight).collect();
        let total: f64 = weights.iter().sum();
        for (key, weight) in weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0) {
            for at in 0..value_dim {
                y.add(&query, &[at], weight / total * v.get(&head, &[key, at]));
            }
        }
    }
    Ok(y)
}

fn compare([q, k, v]: [&Tensor; 3], choices: Choices) -> Result<()> {
    let mut attention = Attention::new(q, k, v);
    if let Some(scale) = choices.scale {
        attention = attention.scale(scale);
    }
    if choices.is_causal {
        attention = attention.causal();
    }
    if let Some(mask) = choices.mask {
        attention = attention.mask(mask);
    }
    let actual = attention.eval()?;
    assert!(actual.is_contiguous());
    plain_loops([q, k, v], choices)?.assert_near(&actual, q.dtype())
}

#[test]
fn grouped_heads_in_every_type_and_layout() -> Result<()> {
    let half_caches = [(DType::F32, DType::F16), (DType::F32, DType::BF16)];
    for (dtype, stored) in FLOATS.map(|dtype| (dtype, dtype)).into_iter().chain(half_caches) {
        let queries = layouts(&[2, 4, 3, 6], dtype, 1)?;
        let keys = layouts(&[2, 2, 5, 6], stored, 2)?;
        let values = layouts(&[2, 2, 5, 7], stored, 3)?;
        for (turn, mask) in layouts(&[2, 1, 3, 5], dtype, 4)?.iter().enumerate() {
            let operands = [&queries[turn], &keys[(turn + 1) % 4], &values[(turn + 2) % 4]];
            compare(operands, Choices::default())?;
            compare(operands, Choices { is_causal: true, ..Choices::default() })?;
            compare(operands, Choices { scale: Some(0.3), is_causal: false, mask: Some(mask) })?;
        }
    }
    Ok(())
}

#[test]
fn hidden_keys_count_for_nothing() -> Result<()> {
    let hidden = f64::NEG_INFINITY;
    // Causally, the first query sees only the first key, which the second item hides.
    let padding = Tensor::new(&[[[[0.0, 0.0, hidden]]], [[[hidden, 0.0, 0.0]]]], &Device::Cpu)?;
    for dtype in FLOATS {
        let (q, shared) = (sample(&[2, 2, 3, 4], dtype, 1)?, sample(&[1, 1, 3, 4], dtype, 2)?);
        let mask = Some(&padding.to_dtype(dtype)?);
        for is_causal in [false, true] {
            compare([&q, &shared, &shared], Choices { scale: None, is_causal, mask })?;
        }
    }
    Ok(())
}

#[test]
fn there_may_be_no_queries_or_no_keys() -> Result<()> {
    for dtype in FLOATS {
        let (some, none) = (sample(&[1, 2, 3, 4], dtype, 1)?, sample(&[1, 2, 0, 4], dtype, 2)?);
        compare([&some, &none, &none], Choices::default())?;
        compare([&none, &some, &some], Choices::default())?;
    }
    Ok(())
}

#[test]
fn no_gradient_goes_missing() -> Result<()> {
    for dtype in FLOATS {
        let x = sample(&[2, 2], dtype, 1)?;
        let var = Var::from_tensor(&x)?;
        let var = var.as_tensor();
        for [q, k, v] in [[var, &x, &x], [&x, var, &x], [&x, &x, var]] {
            assert_refused(Attention::new(q, k, v).eval()?.backward(), "backward");
        }
        assert_refused(Attention::new(&x, &x, &x).mask(var).eval(), "mask is or depends on a Var");
    }
    Ok(())
}

#[test]
fn bad_operands_are_named() -> Result<()> {
    let of = |shape: &[usize]| sample(shape, DType::F32, 1);
    let attend = |q: &Tensor, k: &Tensor, v: &Tensor| Attention::new(q, k, v).eval();
    let x = of(&[2, 3, 4])?;
    assert_refused(attend(&of(&[3, 3, 4])?, &x, &x), "3 heads");
    assert_refused(attend(&x, &of(&[2, 3, 5])?, &x), "[2, 3, 5]");
    assert_refused(attend(&x, &x, &of(&[2, 6, 4])?), "[2, 6, 4]");
    assert_refused(attend(&of(&[4])?, &x, &x), "rank");
    let (half, bytes) = (x.to_dtype(DType::F16)?, x.to_dtype(DType::U8)?);
    assert_refused(attend(&half, &x, &x), "keys must be F16, not F32");
    assert_refused(attend(&x, &half, &x), "values must be F16, not F32");
    assert_refused(attend(&bytes, &bytes, &bytes), "U8");
    let masked = |mask: &Tensor| Attention::new(&x, &x, &x).mask(mask).eval();
    assert_refused(masked(&of(&[3, 2])?), "[3, 2]");
    assert_refused(masked(&sample(&[3, 3], DType::U8, 1)?), "mask must be F32, not U8");
    Ok(())
}
