//! Every public item, used as a dependent would use it. A change that breaks this file needs an
//! upgrade step in the changelog.

use std::{fmt::Debug, hash::Hash, panic::UnwindSafe};

use batchgemm::{
    Activation, Backend, BatchRule, Element, Error, Group, Isa, Layout, Operand, Options, Packed,
    Plan, PlanInputs, Product, RightOperand, Route, Tensor, TensorMut, TensorRef, Transpose, raw,
    sparse,
};

type Outcome = Result<(), Error>;

const P: [f32; 4] = [1.0, 2.0, 3.0, 4.0];
const Q: [f32; 4] = [5.0, 6.0, 7.0, 8.0];
const PQ: [f32; 4] = [19.0, 22.0, 43.0, 50.0];

#[test]
fn types_keep_their_traits() {
    fn shareable<T: Send + Sync + Debug + Unpin>() {}
    fn cloneable<T: Send + Sync + Debug + Clone>() {}
    fn plain<T: Send + Sync + Debug + Copy>() {}
    fn keyword<T: Send + Sync + Debug + Copy + Eq + Hash>() {}
    fn error<T: core::error::Error + Send + Sync + Clone + Eq + UnwindSafe + 'static>() {}
    fn element<T: Element<Scalar = S>, S>() {}

    shareable::<(TensorMut<f32>, Group<f32>)>();
    cloneable::<(Tensor<f32>, Plan<f32>, Packed<f32>)>();
    plain::<(TensorRef<f32>, Product<f32>, RightOperand<f32>, PlanInputs<f32>, Options, Route)>();
    plain::<(raw::Gemm<f32>, sparse::Csr<f32>, sparse::Product<f32>)>();
    keyword::<(Activation, Backend, BatchRule, Isa, Layout, Operand, Transpose)>();
    error::<Error>();

    element::<f32, f32>();
    element::<f64, f64>();
    element::<u8, u8>();
    element::<i8, i8>();
    element::<i16, i16>();
    element::<i32, i32>();
    element::<i64, i64>();
    #[cfg(feature = "half")]
    {
        element::<half::f16, f32>();
        element::<half::bf16, f32>();
    }
}

/// The sealed traits' own items must not get in the way of a user's of the same name.
#[test]
fn element_combines_with_other_bounds() -> Outcome {
    trait Real: Sized {
        type Wide;
        const ONE: Self;
        fn widen(self) -> f64;
        fn entry() -> Self;
    }
    impl Real for f32 {
        type Wide = f64;
        const ONE: Self = 1.0;
        fn widen(self) -> f64 {
            self.into()
        }
        fn entry() -> Self {
            3.0
        }
    }
    fn square<T: Element<Scalar = T> + Real<Wide = f64>>() -> Result<f64, Error> {
        let data = [T::entry()];
        let x = TensorRef::new(&data, &[1])?;
        Ok(Product::new(x, x).alpha(T::ONE).eval()?.as_slice()[0].widen())
    }
    assert_eq!(square::<f32>()?, 9.0);
    Ok(())
}

/// Calls the single, the strided and the grouped function of one element type.
macro_rules! blas_family {
    ($convert:expr, $single:path, $strided:path, $grouped:path $(, $options:expr)?) => {{
        use {Layout::RowMajor, Transpose::No};
        let ([p, q, pq], [zero, one]) = ([P, Q, PQ].map(|x| x.map($convert)), [0.0, 1.0].map($convert));
        let mut c = [[zero; 4]; 3];
        let [first, second, third] = &mut c;
        $single($($options,)? RowMajor, No, No, 2, 2, 2, one, &p, 2, &q, 2, zero, first, 2)?;
        $strided($($options,)? RowMajor, No, No, 2, 2, 2, one, &p, 2, 4, &q, 2, 0, zero, second, 2, 4, 1)?;
        let group = Group {
            layout: RowMajor, transa: No, transb: No, m: 2, n: 2, k: 2, alpha: one,
            a: &[&p], lda: 2, b: &[&q], ldb: 2, beta: zero, c: &mut [third], ldc: 2,
        };
        $grouped($($options,)? &mut [group])?;
        assert_eq!(c, [pq; 3]);
    }};
}

#[test]
fn blas_door() -> Outcome {
    use batchgemm::*;
    blas_family!(f32::from, sgemm, sgemm_batch_strided, sgemm_batch);
    blas_family!(f64::from, dgemm, dgemm_batch_strided, dgemm_batch);
    blas_family!(|x: f32| x as i16, gemm, gemm_batch_strided, gemm_batch);
    blas_family!(f32::from, gemm_with, gemm_batch_strided_with, gemm_batch_with, Options::new());
    #[cfg(feature = "complex")]
    {
        use num_complex::{Complex32, Complex64};
        blas_family!(Complex32::from, cgemm, cgemm_batch_strided, cgemm_batch);
        blas_family!(
            |x: f32| Complex64::new(x.into(), 0.0),
            zgemm,
            zgemm_batch_strided,
            zgemm_batch
        );
    }
    let mut c = [0.0; 4];
    sgemm(
        Layout::ColMajor,
        Transpose::Yes,
        Transpose::ConjugateTranspose,
        2,
        2,
        2,
        1.0,
        &P,
        2,
        &Q,
        2,
        0.0,
        &mut c,
        2,
    )?;
    assert_eq!(c, [19.0, 43.0, 22.0, 50.0]);
    Ok(())
}

#[test]
fn views() -> Outcome {
    let view = TensorRef::with_strides(&P, 0, &[4], &[1])?.reshaped(&[2, 2])?.transposed();
    let view = view.permuted(&[1, 0])?.sliced(0, ..2)?.stepped(0, -1)?.selected(1, 0)?;
    let view = view.unsqueezed(0)?.broadcast(&[3, 2])?;
    assert_eq!((view.shape(), view.strides()), (&[3, 2][..], &[0, -2][..]));
    assert_eq!((view.get(&[2, 1]), view.iter().len()), (Some(&1.0), 6));
    // SAFETY: these are the parts of a view that is still borrowed.
    let same = unsafe { TensorRef::from_raw_parts(view.as_ptr(), view.shape(), view.strides()) }?;
    assert!(same.iter().eq(view.iter()));

    let mut data = P;
    let out = TensorMut::with_strides(&mut data, 0, &[4], &[1])?.reshaped(&[2, 2])?.transposed();
    let out = out.permuted(&[1, 0])?.sliced(0, 0..=1)?.stepped(0, -1)?.selected(1, 0)?;
    let mut out = out.unsqueezed(0)?;
    assert_eq!((out.shape(), out.strides()), (&[1, 2][..], &[0, -2][..]));
    // SAFETY: these are the parts of a view that is not used again.
    let mut same = unsafe { TensorMut::from_raw_parts(out.as_mut_ptr(), &[2], &[-2]) }?;
    assert!(same.view_mut().view().iter().eq(&[3.0, 1.0]));

    let mut owned = Tensor::<f32>::zeros(&[2, 1])?;
    assert_eq!(owned.view_mut().shape(), [2, 1]);
    assert_eq!((owned.shape(), owned.as_slice()), (owned.view().shape(), &[0.0; 2][..]));
    assert_eq!(owned.clone(), owned);
    assert_eq!(TensorRef::from(&owned), owned.view());
    assert_eq!(owned.into_vec(), [0.0; 2]);
    Ok(())
}

#[test]
fn products_plans_and_routes() -> Outcome {
    let (p, q) = (TensorRef::new(&P, &[2, 2])?, TensorRef::new(&Q, &[2, 2])?);
    let options = Options::default().backend(Backend::Native).isa(Isa::Portable).threads(1);
    let product = Product::new(p, q).alpha(1.0).beta(-1.0).input(p).bias(p);
    let product = product.activation(Activation::Relu).batch_rule(BatchRule::Broadcast);
    let product = product.options(options).backend(Backend::Native).threads(0);
    assert_eq!(product.eval()?.as_slice(), PQ);

    let mut c = [0.0; 4];
    let mut out = TensorMut::new(&mut c, &[2, 2])?;
    let route = product.route(&out)?;
    assert_eq!((route.backend(), route.isa()), (Backend::Native, Some(Isa::Portable)));
    assert!(route.to_string().contains(route.kernel()));
    let (full, simple) = (Plan::new(product, &out)?, Plan::new(Product::new(p, q), &out)?);
    assert_eq!(full.route(), route);
    for packed in [Packed::new(q)?, Packed::new_with(options, q)?] {
        assert_eq!(packed.shape(), [2, 2]);
        Product::new(p, RightOperand::from(&packed)).write_to(out.view_mut())?;
        assert!(out.view().iter().eq(&PQ));
    }

    let mut c = [[0.0; 4]; 2];
    simple.run(&P, &Q, &mut c[0])?;
    full.run_with(PlanInputs::new(&P).b(&Q).input(&Q).bias(&Q), &mut c[1])?;
    assert_eq!(c, [PQ; 2]);
    Ok(())
}

#[test]
fn named_products() -> Outcome {
    use batchgemm::*;
    let [vector, matrix, batch] =
        [1, 2, 3].map(|rank| TensorRef::new(&[3], &[1; 3][..rank]).unwrap());
    let result = |rank: usize, call: &dyn Fn(TensorMut<i32>) -> Outcome| {
        let mut c = [100];
        call(TensorMut::new(&mut c, &[1; 3][..rank])?).map(|()| c[0])
    };
    assert_eq!(result(2, &|out| matmul(matrix, matrix, out))?, 9);
    assert_eq!(result(2, &|out| affine(matrix, matrix, vector, Activation::Identity, out))?, 12);
    assert_eq!(result(3, &|out| bmm(batch, batch, out))?, 9);
    assert_eq!(result(3, &|out| baddbmm(Some(vector), batch, batch, 10, 2, out))?, 48);
    assert_eq!(result(2, &|out| addbmm(None, batch, batch, 10, 2, out))?, 1018);
    assert_eq!(result(2, &|out| addmm(None, matrix, matrix, 10, 2, out))?, 1018);
    assert_eq!(result(1, &|out| addmv(None, matrix, vector, 10, 2, out))?, 1018);
    assert_eq!(result(2, &|out| addr(None, vector, vector, 10, 2, out))?, 1018);
    assert_eq!(dot(vector, vector)?, 9);
    for (rule, rank) in [(BatchRule::Cyclic, 3), (BatchRule::Summed, 2)] {
        assert_eq!(
            result(rank, &|out| Product::new(batch, batch).batch_rule(rule).write_to(out))?,
            9
        );
    }
    Ok(())
}

#[test]
fn raw_door() {
    let product = raw::Gemm::new(2, 2, 2, [2, 1], [2, 1], [2, 1]);
    let product = product.alpha(1.0).beta(0.0).conjugate(false, true);
    let (a, b, mut c) = (P.as_ptr(), Q.as_ptr(), [[0.0; 4]; 3]);
    let [first, second, third] = c.each_mut().map(|c| c.as_mut_ptr());
    // SAFETY: each pointer leads to a row-major 2x2 matrix, and the outputs are apart.
    unsafe {
        product.run(Options::new(), a, b, first);
        product.run_strided(Options::new(), (a, 0), (b, 0), (second, 4), 1);
        raw::gemm_batch(Options::new(), &[raw::Group::new(product, &a, &b, &third, 1)]);
    }
    assert_eq!(c, [PQ; 3]);
}

#[test]
fn offloading() -> Outcome {
    use batchgemm::offload::{self, Gemm, Loops};

    let x = TensorRef::with_strides(&[(); 9], 1, &[2, 2, 2], &[4, 1, 2])?;
    let Gemm { layout, transposes, sizes, leading, items, .. } =
        offload::bmm(x, x, x, true)?.unwrap();
    assert_eq!((layout, transposes), (Layout::ColMajor, [Transpose::No; 2]));
    assert_eq!((sizes, leading), ([2; 3], [2; 3]));
    assert_eq!(items, Loops { starts: [1; 3], axes: vec![(2, [4; 3])] });
    assert_eq!(offload::matmul(x, x, x, false)?.unwrap().sizes[2], 0);
    assert_eq!(offload::copy(x, x)?, Loops { starts: [1; 2], axes: vec![(8, [1; 2])] });
    Ok(())
}

#[test]
fn sparse_products() -> Outcome {
    fn full<'a, I: sparse::Index>(offsets: &'a [I], columns: &'a [I]) -> sparse::Csr<'a, f32> {
        sparse::Csr::new([2, 2], offsets, columns, &P).unwrap()
    }
    let (p, q) = (full(&[0_u32, 2, 4], &[0, 1, 0, 1]), TensorRef::new(&Q, &[2, 2])?);
    assert_eq!(p.shape(), [2, 2]);
    let product = sparse::Product::sparse_dense(p, q).alpha(1.0).beta(0.0).options(Options::new());
    assert_eq!(product.eval()?.as_slice(), PQ);

    let (p, mut c) = (full(&[0_usize, 2, 4], &[0, 1, 0, 1]), [0.0; 4]);
    let out = TensorMut::new(&mut c, &[2, 2])?.transposed();
    sparse::Product::dense_sparse(q.transposed(), p.transposed()).write_to(out)?;
    assert_eq!(c, PQ);
    Ok(())
}

#[test]
fn names_and_defaults() {
    let backends = [Backend::Auto, Backend::Native, Backend::Mkl, Backend::OpenBlas];
    assert_eq!(backends.map(|backend| backend.to_string()), ["auto", "native", "mkl", "openblas"]);
    let sets = [Isa::Portable, Isa::Avx2, Isa::Avx512, Isa::Neon];
    assert_eq!(sets.map(|isa| isa.to_string()), ["portable", "avx2", "avx512", "neon"]);
    assert!(Backend::Native.is_available() && Isa::Portable.is_available());
    let defaults = <(Backend, Activation, BatchRule)>::default();
    assert_eq!(defaults, (Backend::Auto, Activation::Identity, BatchRule::Broadcast));
}

/// Each variant of the error, with each of its fields. Clippy finds one that is not listed.
#[test]
#[deny(clippy::wildcard_enum_match_arm)]
fn errors() {
    fn operand_of(error: &Error) -> Option<Operand> {
        match *error {
            Error::BufferTooShort { operand, needed: _, len: _, .. }
            | Error::LeadingDimension { operand, value: _, minimum: _, .. }
            | Error::Overflow { operand, shape: _, .. }
            | Error::Rank { operand, shape: _, min: _, max: _, .. }
            | Error::ShapeMismatch {
                operand, axis: _, shape: _, other: _, other_shape: _, ..
            }
            | Error::WrongShape { operand, axis: _, shape: _, expected: _, .. }
            | Error::NotFinite { operand, row: _, col: _, .. }
            | Error::LetterLengths { letter: _, operand, len: _, other: _, other_len: _, .. }
            | Error::Index { operand, position: _, index: _, len: _, .. }
            | Error::NotBlas { operand, shape: _, strides: _, .. }
            | Error::MissingBuffer { operand, .. }
            | Error::UnusedBuffer { operand, .. } => Some(operand),
            Error::Group { group: _, item: _, ref cause, .. }
            | Error::Item { item: _, ref cause, .. } => operand_of(cause),
            Error::BeforeBuffer { offset: _, reach: _, .. }
            | Error::OverlappingOutput { axis: _, shape: _, strides: _, .. }
            | Error::StrideCount { shape: _, strides: _, .. }
            | Error::Axis { axis: _, shape: _, .. }
            | Error::EmptyAxis { axis: _, shape: _, .. }
            | Error::Permutation { axes: _, shape: _, .. }
            | Error::Range { axis: _, start: _, end: _, shape: _, .. }
            | Error::ZeroStep { axis: _, .. }
            | Error::Reshape { shape: _, strides: _, target: _, .. }
            | Error::ListLengths { a: _, b: _, c: _, .. }
            | Error::SparseOffsetCount { rows: _, offsets: _, .. }
            | Error::SparseEntryCount { end: _, columns: _, values: _, .. }
            | Error::SparseOffset { index: _, offset: _, min: _, max: _, .. }
            | Error::SparseColumn { row: _, entry: _, column: _, cols: _, .. }
            | Error::Offset { position: _, offset: _, min: _, max: _, .. }
            | Error::TableLength { name: _, len: _, expected: _, .. }
            | Error::Unsupported { reason: _, .. }
            | Error::Allocation { shape: _, .. }
            | Error::OutOfMemory
            | Error::Block { k: _, block: _, .. }
            | Error::ByteCount { k: _, n: _, needed: _, len: _, .. }
            | Error::Code { row: _, col: _, code: _, min: _, max: _, .. }
            | Error::ElementCount { shape: _, needed: _, len: _, .. }
            | Error::GgufType { number: _, name: _, .. }
            | Error::SequenceLength { sequence: _, len: _, capacity: _, .. }
            | Error::Heads { heads: _, key_heads: _, .. }
            | Error::Equation { equation: _, fault: _, .. }
            | Error::BackendUnavailable { backend: _, reason: _, .. }
            | Error::IsaUnavailable { isa: _, .. }
            | Error::Setting { name: _, value: _, expected: _, .. } => None,
            _ => None,
        }
    }
    assert_eq!(operand_of(&TensorRef::new(&P, &[5]).unwrap_err()), Some(Operand::View));
    let operands = [Operand::A, Operand::B, Operand::Input, Operand::Bias, Operand::Output];
    assert!(operands.iter().all(|operand| !operand.to_string().is_empty()));
}

#[test]
#[cfg(feature = "math")]
fn math() -> Outcome {
    use batchgemm::math::{self, Argument, Elementwise, Float, InPlace, Reduction, approx};

    fn only<T: Float>(operation: Elementwise<T>) -> Result<T, Error> {
        Ok(operation.options(Options::new()).eval()?.as_slice()[0])
    }
    let x = TensorRef::new(&[4.0_f64], &[1])?;
    let owned = math::neg(Argument::from(x)).eval()?;
    let cases = [
        (math::add(x, 1.0), 5.0),
        (math::sub(1.0, &owned), 5.0),
        (math::mul(x, x), 16.0),
        (math::div(x, 2.0), 2.0),
        (math::pow(x, 2.0), 16.0),
        (math::maximum(x, 5.0), 5.0),
        (math::minimum(x, 5.0), 4.0),
        (math::add_scaled(x, 2.0, x), 12.0),
        (math::sub_scaled(x, 2.0, x), -4.0),
        (math::sqrt(x), 2.0),
        (math::exp(x), 4.0_f64.exp()),
        (math::log(x), 4.0_f64.ln()),
        (math::log1p(x), 5.0_f64.ln()),
        (math::tanh(x), 4.0_f64.tanh()),
    ];
    for (operation, expected) in cases {
        approx::assert_ulps_eq!(only(operation)?, expected, max_ulps = 4);
    }

    let (p, mut data) = (TensorRef::new(&[3.0_f32, -4.0], &[2])?, [0.0]);
    let reductions: [Reduction<f32>; 6] = [
        math::sum(p),
        math::prod(p),
        math::mean(p),
        math::max(p),
        math::min(p),
        math::norm(p, 2.0),
    ];
    assert_eq!(
        reductions.map(|reduction| reduction.item().unwrap()),
        [-1.0, -12.0, -0.5, 3.0, -4.0, 5.0]
    );
    let mut out = TensorMut::new(&mut data, &[1])?;
    math::sum(p).along(0).keep_dims().options(Options::new()).write_to(out.view_mut())?;
    math::neg(InPlace).write_to(out)?;
    assert_eq!(data, [1.0]);
    approx::assert_relative_eq!(math::sum(x).keep_dims().eval()?, math::neg(&owned).eval()?);
    approx::assert_abs_diff_eq!(p, p);
    assert_eq!(math::sum(&owned).item()?, -4.0);
    Ok(())
}

#[test]
#[cfg(feature = "mixed")]
fn mixed() -> Outcome {
    use batchgemm::{Gguf, ProductOf, Quantization, Quantized, int8};
    use half::{bf16, f16};

    fn factors<T: ProductOf<A, B>, A, B>() {}
    fn byte<T: int8::Byte>() {}
    fn cloneable<T: Send + Sync + Debug + Clone>(_: &T) {}
    fn plain<T: Send + Sync + Debug + Copy>(_: T) {}
    fn keyword<T: Send + Sync + Debug + Copy + Eq + Hash>(_: T) {}
    factors::<f32, f32, f32>();
    factors::<f32, f32, f16>();
    factors::<f32, f32, bf16>();
    factors::<f32, f16, f16>();
    factors::<f32, bf16, bf16>();
    factors::<f32, f32, Quantized>();
    byte::<u8>();
    byte::<i8>();

    let (q, mut c) = (Q.map(bf16::from_f32), [0.0; 4]);
    let (p_view, q_view) = (TensorRef::new(&P, &[2, 2])?, TensorRef::new(&q, &[2, 2])?);
    let product: Product<f32, f32, bf16> = Product::mixed(p_view, q_view);
    let plan: Plan<f32, f32, bf16> = Plan::new(product, &TensorMut::new(&mut c, &[2, 2])?)?;
    plan.run(&P, &q, &mut c)?;
    assert_eq!(c, PQ);
    assert_eq!(Product::mixed(p_view, &Packed::new(q_view)?).approximate().eval()?.as_slice(), PQ);
    plain(product);
    cloneable(&plan);

    // Each holds 32 weights of 127.
    let (ones, one) = (TensorRef::new(&[1.0_f32; 32], &[32])?, TensorRef::new(&[1.0], &[1, 1])?);
    let (codes, offset) =
        (TensorRef::new(&[7_i8; 32], &[32, 1])?, TensorRef::new(&[120.0], &[1, 1])?);
    let scheme = Quantization::bits4(32).with_offsets();
    let block = [&f16::ONE.to_le_bytes()[..], &[127; 32]].concat();
    let all: [Packed<Quantized>; 3] = [
        Packed::quantize(TensorRef::new(&[127.0; 32], &[32, 1])?, Quantization::bits8(16))?,
        Packed::from_parts(scheme, codes, one, Some(offset))?,
        Packed::from_gguf(Gguf::Q8_0, &block, [32, 1])?,
    ];
    for weights in &all {
        assert_eq!(weights.shape(), [32, 1]);
        assert_eq!(weights.dequantize()?.as_slice(), [127.0; 32]);
        let layer = Plan::new(Product::mixed(ones, weights), &TensorMut::new(&mut c, &[1])?)?;
        layer.run_with(PlanInputs::mixed(&[2.0; 32]), &mut c)?;
        assert_eq!(c[0], 8128.0);
    }
    cloneable(&all);
    keyword((scheme, [Gguf::Q4_0, Gguf::Q4_K, Gguf::Q6_K]));

    let gguf = |bytes: &[u8], k| Packed::from_gguf(Gguf::Q8_0, bytes, [k, 1]);
    assert_eq!(Gguf::try_from(8).map(|it| [it.block_len(), it.block_bytes()]), Ok([32, 34]));
    assert!(matches!(gguf(&block, 31), Err(Error::Block { .. })));
    assert!(matches!(gguf(&block, 64), Err(Error::ByteCount { .. })));
    assert!(matches!(gguf(&[0xFF; 34], 32), Err(Error::NotFinite { .. })));
    let large = Packed::from_parts(scheme, TensorRef::new(&[16_u8; 32], &[32, 1])?, one, Some(one));
    assert!(matches!(large, Err(Error::Code { .. })));

    let (a, b) = (TensorRef::new(&[2_u8, 3], &[1, 2])?, TensorRef::new(&[6_i8, 8], &[2, 1])?);
    let (point, packed) = (TensorRef::new(&[1], &[])?, int8::Packed::new(b)?);
    assert_eq!(packed.shape(), [2, 1]);
    assert_eq!(int8::Product::new(a, int8::RightOperand::from(b)).eval()?.as_slice(), [36]);
    let sums = int8::Product::new(a, &packed).zero_point_a(point).zero_point_b(point).bias(point);
    let scaled = sums.options(Options::new()).scales(one, one).bias(offset);
    scaled.write_to(TensorMut::new(&mut c, &[1, 1])?)?;
    assert_eq!(c[0], 140.0);
    assert_eq!(scaled.requantize(2.0, -100_i8).eval()?.as_slice(), [-30]);
    plain((sums, scaled));
    cloneable(&packed);
    keyword([Operand::ZeroPointA, Operand::ZeroPointB, Operand::ScaleA, Operand::ScaleB]);
    keyword(Operand::OffsetB);
    Ok(())
}

#[test]
fn layers_and_tensors() -> Outcome {
    let mut p = Tensor::from_vec(vec![0.0; 4], &[2, 2])?;
    p.fill(9.0);
    p.copy_from(TensorRef::new(&[1.0, 0.0], &[2])?)?;
    p.as_mut_slice()[1..3].copy_from_slice(&P[1..3]);
    *p.get_mut(&[1, 1]).unwrap() = 4.0;
    assert_eq!((p.view().as_slice(), p.get(&[0, 1])), (Some(&P[..]), Some(&2.0)));
    assert!(matches!(
        Tensor::from_vec(vec![0], &[2]),
        Err(Error::ElementCount { needed: 2, len: 1, .. })
    ));

    let mut c = [0.0; 4];
    let (mut top, mut bottom) = TensorMut::new(&mut c, &[2, 2])?.split_at(0, 1)?;
    top.copy_from(TensorRef::new(&Q, &[2])?)?;
    bottom.fill(7.0);
    *bottom.get_mut(&[0, 1]).unwrap() += 0.5;
    bottom.as_mut_slice().unwrap()[1] += 0.5;
    let q = TensorRef::new(&c, &[2, 2])?.to_tensor()?;

    // The type of A is known from the parameter alone.
    let product = Product::new(&p, &q).scale(&p).batch_invariant();
    assert_eq!(product.eval()?.as_slice(), [19.0, 44.0, 129.0, 200.0]);

    let (dense, packed) = ((&[2, 2][..], &[2, 1][..]), Packed::new(q.view())?);
    let builder: batchgemm::PlanBuilder<f32> = Plan::builder().a(dense).output(dense);
    builder.b(dense).options(Options::new()).build()?.run(&P, &Q, &mut c)?;
    assert_eq!(c, PQ);
    let builder =
        builder.packed(&packed).input(dense).bias(dense).scale(dense).alpha(2.0).beta(-1.0);
    let plan = builder
        .activation(Activation::Relu)
        .batch_rule(BatchRule::Broadcast)
        .batch_invariant()
        .build()?;
    plan.run_with(PlanInputs::new(&P).input(&Q).bias(&Q).scale(&[0.5; 4]), &mut c)?;
    assert_eq!(c, PQ);

    assert_eq!(("avx2".parse(), "native".parse()), (Ok(Isa::Avx2), Ok(Backend::Native)));
    assert!(matches!("sse".parse::<Isa>(), Err(Error::Setting { .. })));
    assert!(matches!("blis".parse::<Backend>(), Err(Error::Setting { .. })));
    let _ = [
        Activation::Gelu,
        Activation::GeluTanh,
        Activation::Silu,
        Activation::Sigmoid,
        Activation::Tanh,
    ];
    let _ = [Operand::Scale, Operand::Query, Operand::Key, Operand::Value, Operand::Mask];
    Ok(())
}

#[test]
#[cfg(feature = "math")]
fn math_for_layers() -> Outcome {
    use batchgemm::math::{self, Argmax, Attention, Float, Normalization, StorageOf};

    fn plain<T: Send + Sync + Debug + Copy>(_: T) {}
    fn attend<T: Float, K: StorageOf<T>>(
        q: &Tensor<T>,
        k: TensorRef<K>,
    ) -> Result<Tensor<T>, Error> {
        Attention::new(q, k, k).scale(T::default()).causal().options(Options::new()).eval()
    }
    fn attend_to_itself<T: Float>(x: &Tensor<T>) -> Result<Tensor<T>, Error> {
        attend(x, x.view())
    }

    let (p, mut out) = (Tensor::from_vec(P.to_vec(), &[2, 2])?, Tensor::zeros(&[2, 2])?);
    let zero = TensorRef::new(&[0.0_f32], &[])?;
    assert_eq!(attend_to_itself(&p)?.as_slice(), [1.0, 2.0, 2.0, 3.0]);
    let attention: Attention<f32> = Attention::new(&p, &p, &p).scale(0.0).mask(zero);
    attention.write_to(out.view_mut())?;
    assert_eq!(out.as_slice(), [2.0, 3.0, 2.0, 3.0]);
    let page = p.view().reshaped(&[1, 1, 2, 2])?;
    let served = Attention::new(&p, page, page).pages(&[0_u32]).lengths(&[1_usize]).window(1);
    assert_eq!(served.eval()?.as_slice(), [0.0, 0.0, 1.0, 2.0]);
    let two_heads = p.view().broadcast(&[2, 2, 2])?;
    let refused = Attention::new(p.view().broadcast(&[3, 2, 2])?, two_heads, two_heads).eval();
    assert!(matches!(refused, Err(Error::Heads { heads: 3, key_heads: 2, .. })));

    let norm: Normalization<f32> = math::layer_norm(&p, 0.0).along(0).weight(&p).bias(zero);
    norm.options(Options::new()).write_to(out.view_mut())?;
    assert_eq!(out.as_slice(), [-1.0, -2.0, 3.0, 4.0]);
    assert_eq!(math::softmax(zero.broadcast(&[2])?).eval()?.as_slice(), [0.5; 2]);
    assert_eq!(math::rms_norm(p.view().sliced(1, 1..)?, 0.0).eval()?.as_slice(), [1.0; 2]);

    let argmax: Argmax<f32> = math::argmax(&p).options(Options::new());
    let mut places = argmax.along(0).keep_dims().eval()?;
    argmax.along(1).write_to(places.view_mut().reshaped(&[2])?)?;
    assert_eq!((argmax.item()?, places.as_slice()), (3, &[1, 1][..]));
    plain((attention, norm, argmax));

    for call in [math::erf(zero), math::gelu(zero), math::gelu_tanh(zero), math::silu(zero)] {
        assert_eq!(call.eval()?.as_slice(), [0.0]);
    }
    assert_eq!(math::sigmoid(zero).eval()?, math::rsqrt(4.0).eval()?);

    #[cfg(feature = "half")]
    {
        let cast: math::Cast<f32, half::bf16> = math::cast(&p).options(Options::new());
        assert_eq!(attend(&p, cast.eval()?.view())?, attend_to_itself(&p)?);
        math::cast(&math::cast::<_, half::f16>(&p).eval()?).write_to(out.view_mut())?;
        assert_eq!(out, p);
    }
    Ok(())
}

#[test]
fn contractions_chains_and_conjugation() -> Result<(), Error> {
    use batchgemm::{Chain, InPlace, MiddleOperand, contract};

    fn plain<T: Send + Sync + Debug + Copy>(_: T) {}

    let (p, mut out) = (Tensor::from_vec(P.to_vec(), &[2, 2])?, Tensor::zeros(&[2, 2])?);
    let transposed: Product<f32> = contract("ji,jk", &p, p.view()).conjugate_a().conjugate_b();
    assert_eq!(transposed.eval()?.as_slice(), [10.0, 14.0, 14.0, 20.0]);
    Plan::new(transposed, &out.view_mut())?.run(&P, &P, out.as_mut_slice())?;
    assert_eq!(out, transposed.eval()?);
    let square = (&[2, 2][..], &[2, 1][..]);
    Plan::<f32>::builder()
        .a(square)
        .b(square)
        .output(square)
        .conjugate_a()
        .conjugate_b()
        .build()?;

    let refused = contract("ij", &p, &p).eval();
    assert!(matches!(refused, Err(Error::Equation { equation, fault, .. }) if equation != fault));
    assert!(matches!(
        contract("ij,j", &p, TensorRef::new(&P, &[4])?).eval(),
        Err(Error::LetterLengths {
            letter: 'j',
            operand: Operand::B,
            len: 4,
            other: Operand::A,
            other_len: 2,
            ..
        })
    ));

    let middle: MiddleOperand<f32> = InPlace.into();
    let chain: Chain<f32> = Chain::new(&p, middle, p.view()).alpha(0.0).beta(2.0).input(&p);
    let chain = chain.bias(&p).scale(&p).activation(Activation::Relu);
    let chain = chain.conjugate_a().conjugate_b().conjugate_c().options(Options::new());
    chain.backend(Backend::Native).threads(1).write_to(out.view_mut())?;
    assert_eq!(out.as_slice(), [3.0, 6.0, 9.0, 12.0]);
    assert_eq!(Chain::new(&p, &p, &p).eval()?.as_slice(), [37.0, 54.0, 81.0, 118.0]);
    let refused = Chain::new(&p, p.view(), TensorRef::new(&P, &[4])?).eval();
    assert!(matches!(refused, Err(Error::Rank { operand: Operand::C, .. })));
    plain((chain, middle));
    Ok(())
}

#[test]
fn any_cblas_and_webassembly() {
    assert_eq!(("cblas".parse(), "simd128".parse()), (Ok(Backend::Cblas), Ok(Isa::Simd128)));
}

#[test]
#[cfg(feature = "mixed")]
fn owned_bytes_and_approximate_plans() -> Result<(), Error> {
    use batchgemm::{Quantization, Quantized, int8};

    fn plain<T: Send + Sync + Debug + Copy>(_: T) {}

    let (bytes, one) = (Tensor::from_vec(vec![3_i8], &[1, 1])?, Tensor::from_vec(vec![1], &[])?);
    let half = Tensor::from_vec(vec![0.5], &[])?;
    let sums = int8::Product::new(&bytes, &bytes).zero_point_a(&one).zero_point_b(&one).bias(&one);
    assert_eq!(sums.scales(&half, &half).bias(&half).eval()?.as_slice(), [1.75]);

    let ones = TensorRef::new(&[1.0; 32], &[32, 1])?;
    let weights = Packed::quantize(ones, Quantization::bits8(32))?;
    let builder = Plan::<f32, f32, Quantized>::builder().a((&[32], &[1])).output((&[1], &[1]));
    builder.packed(&weights).approximate().build()?;
    plain(builder);
    Ok(())
}

#[test]
fn every_operand_may_be_an_owned_tensor() -> Outcome {
    let (p, q) = (Tensor::from_vec(P.to_vec(), &[2, 2])?, Tensor::from_vec(Q.to_vec(), &[2, 2])?);
    let sum = Product::new(&p, &Packed::new(&q)?).input(&p).beta(-1.0).bias(&p).eval()?;
    assert_eq!(sum.as_slice(), PQ);

    let mut out = Tensor::zeros(&[2, 2])?;
    batchgemm::addmm(None, &p, &q, 0.0, 1.0, out.view_mut())?;
    assert_eq!(out.as_slice(), PQ);
    let identity = sparse::Csr::new([2, 2], &[0_u32, 1, 2], &[0_u32, 1], &[1.0, 1.0])?;
    assert_eq!(sparse::Product::dense_sparse(&p, identity).eval()?.as_slice(), P);
    Ok(())
}

#[test]
fn options_keep_what_they_do_not_set() -> Outcome {
    let ones = TensorRef::new(&[1.0_f32], &[])?.broadcast(&[512, 512])?;
    let mut out = Tensor::zeros(&[512, 512])?;
    let portable = Options::new().backend(Backend::Native).isa(Isa::Portable);
    let product = Product::new(ones, ones).threads(1).options(portable);
    let route = product.route(&out.view_mut())?;
    assert_eq!(route.isa(), Some(Isa::Portable));
    let shown = format!(
        "{product:?}, {:?}",
        batchgemm::Chain::new(ones, ones, ones).threads(1).options(portable)
    );
    assert_eq!(shown.matches(&format!("{:?}", portable.threads(1))).count(), 2, "{shown}");
    Ok(())
}

#[test]
fn a_plan_names_the_layout_that_it_lacks() {
    let (empty, dense) = (Plan::<f32>::builder(), (&[2, 2][..], &[2, 1][..]));
    for (builder, method) in [
        (empty.b(dense).output(dense), "`a`"),
        (empty.a(dense).output(dense), "`b`"),
        (empty.a(dense).b(dense), "`output`"),
    ] {
        assert!(builder.build().unwrap_err().to_string().contains(method));
    }
}

/// Later options keep an earlier setting that they leave unset, here one that cannot be had.
#[test]
fn every_builder_takes_its_settings_alike() -> Outcome {
    let absent = if cfg!(target_arch = "aarch64") { Isa::Avx2 } else { Isa::Neon };
    let x = TensorRef::new(&P, &[2, 2])?;
    macro_rules! check {
        ($($builder:expr => $end:ident),+) => {$(
            $builder.threads(1).backend(Backend::Native).$end()?;
            let refused = $builder.options(Options::new().isa(absent)).threads(1).options(Options::new()).$end();
            assert!(matches!(refused, Err(Error::IsaUnavailable { .. })));
        )+};
    }
    let (csr, layout) =
        (sparse::Csr::new([1, 2], &[0_u32, 1], &[1], &[2.0])?, (x.shape(), x.strides()));
    check!(
        Product::new(x, x) => eval,
        batchgemm::Chain::new(x, x, x) => eval,
        sparse::Product::sparse_dense(csr, x) => eval,
        Plan::<f32>::builder().a(layout).b(layout).output(layout) => build
    );
    #[cfg(feature = "mixed")]
    check!(batchgemm::int8::Product::new(TensorRef::new(&[1_u8], &[1])?, TensorRef::new(&[1_i8], &[1])?) => eval);
    #[cfg(feature = "math")]
    {
        use batchgemm::math;
        check!(math::neg(x) => eval, math::sum(x) => eval, math::argmax(x) => eval);
        check!(math::softmax(x) => eval, math::Attention::new(x, x, x) => eval);
        #[cfg(feature = "half")]
        check!(math::cast::<f32, half::f16>(x) => eval);
    }
    Ok(())
}

#[test]
fn every_product_tells_its_shape() -> Outcome {
    let [a, b, c] =
        [[5, 2, 3], [1, 3, 4], [1, 4, 6]].map(|shape| Tensor::<f32>::zeros(&shape).unwrap());
    assert_eq!(batchgemm::Chain::new(&a, &b, &c).shape()?, [5, 2, 6]);
    assert!(batchgemm::Chain::new(&a, &c, &b).shape().is_err());
    let csr = sparse::Csr::new([1, 3], &[0_u32, 1], &[1], &[2.0])?;
    assert_eq!(sparse::Product::sparse_dense(csr, b.view().selected(0, 0)?).shape()?, [1, 4]);
    #[cfg(feature = "math")]
    assert_eq!(batchgemm::math::Attention::new(&a, b.view().transposed(), &c).shape()?, [5, 2, 6]);
    #[cfg(feature = "mixed")]
    {
        use batchgemm::int8;
        let bytes = Tensor::<u8>::zeros(&[2, 3])?;
        let packed =
            int8::Packed::new_with(Options::new().isa(Isa::Portable), bytes.view().transposed())?;
        assert_eq!(int8::Product::new(&bytes, &packed).shape()?, [2, 2]);
    }
    Ok(())
}
