//! One layer for each way in which burn-flex calls `gemm`, with made-up inputs and weights.

use burn_backend::{
    DType, TensorData,
    ops::{ConvOptions, FloatTensorOps, ModuleOps},
};
use burn_flex::{Flex, FlexTensor};

pub struct Layer {
    pub name: &'static str,
    pub forward: Box<dyn Fn() -> FlexTensor>,
}

pub fn all() -> Vec<Layer> {
    let product = |name, dtype, lhs: &[usize], rhs: &[usize]| {
        let (lhs, rhs) = (noise(lhs, dtype, 1), noise(rhs, dtype, 2));
        Layer { name, forward: Box::new(move || Flex::float_matmul(lhs.clone(), rhs.clone())) }
    };
    vec![
        product("linear, 1 x 768 x 3072", DType::F32, &[1, 768], &[768, 3072]),
        product("linear, 16 x 768 x 3072", DType::F32, &[16, 768], &[768, 3072]),
        product("linear, 256 x 768 x 768", DType::F32, &[256, 768], &[768, 768]),
        product("linear in f16, 256 x 768 x 768", DType::F16, &[256, 768], &[768, 768]),
        product("96 products of 32 x 64 x 32", DType::F32, &[96, 32, 64], &[96, 64, 32]),
        attention(),
        convolution(),
    ]
}

fn attention() -> Layer {
    let inputs = [1, 2, 3].map(|seed| noise(&[1, 12, 256, 64], DType::F32, seed));
    let forward = move || {
        let [query, key, value] = inputs.clone();
        Flex::attention(query, key, value, None, None, Default::default())
    };
    Layer { name: "attention, 12 heads of 256 x 64", forward: Box::new(forward) }
}

fn convolution() -> Layer {
    let image = noise(&[1, 64, 56, 56], DType::F32, 1);
    let weights = noise(&[64, 64, 3, 3], DType::F32, 2);
    let options = ConvOptions::new([1, 1], [1, 1], [1, 1], 1);
    let forward = move || Flex::conv2d(image.clone(), weights.clone(), None, options.clone());
    Layer { name: "3 x 3 convolution, 64 channels of 56 x 56", forward: Box::new(forward) }
}

/// Values between -1 and 1 that depend on the seed alone.
fn noise(shape: &[usize], dtype: DType, seed: u64) -> FlexTensor {
    let mut state = seed;
    let next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    let values = std::iter::repeat_with(next).take(shape.iter().product()).collect();
    FlexTensor::from_data(TensorData::new::<f32, _>(values, shape.to_vec()).convert_dtype(dtype))
}
