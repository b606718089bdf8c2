//! The ways into the crate, which cases each can state, and the calls themselves.

use batchgemm::{
    Activation, BatchRule, Chain, Error, InPlace, MiddleOperand, Options, Packed, Plan, PlanInputs,
    Product, RightOperand, Tensor, TensorMut, TensorRef, addbmm, addmm, addmv, addr, affine,
    baddbmm, bmm, contract, dot, matmul, raw,
};

use super::{Alias, Array, Blas, Case, Sample, Value, memory::Buffer};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    WriteTo,
    Eval,
    Plan,
    Packed,
    PackedPlan,
    Blas,
    BlasStrided,
    BlasGrouped,
    Raw,
    RawStrided,
    RawGrouped,
    // The named functions take no options.
    Matmul,
    Affine,
    Bmm,
    Baddbmm,
    Addbmm,
    Addmm,
    Addmv,
    Addr,
    Dot,
}

impl Entry {
    pub const WITH_OPTIONS: [Self; 11] = [
        Self::WriteTo,
        Self::Eval,
        Self::Plan,
        Self::Packed,
        Self::PackedPlan,
        Self::Blas,
        Self::BlasStrided,
        Self::BlasGrouped,
        Self::Raw,
        Self::RawStrided,
        Self::RawGrouped,
    ];
    pub const NAMED: [Self; 9] = [
        Self::Matmul,
        Self::Affine,
        Self::Bmm,
        Self::Baddbmm,
        Self::Addbmm,
        Self::Addmm,
        Self::Addmv,
        Self::Addr,
        Self::Dot,
    ];

    pub fn is_raw(self) -> bool {
        matches!(self, Self::Raw | Self::RawStrided | Self::RawGrouped)
    }

    /// Whether the entry point can state `case`, which is valid.
    pub fn takes(self, case: &Case) -> bool {
        let can_eval = case.input.is_some() || case.beta == Value::ZERO;
        if case.c.is_some() || case.equation.is_some() {
            return match self {
                Self::WriteTo => true,
                Self::Eval => can_eval && case.b_alias != Some(Alias::Output),
                Self::Plan => case.c.is_none(),
                _ => false,
            };
        }
        let needs_builder = case.scale.is_some() || case.is_batch_invariant;
        let linear = case.bias.is_none() && !case.relu && !needs_builder;
        let in_place = linear && case.input.is_none() && case.rule != BatchRule::Summed;
        let broadcast = case.rule == BatchRule::Broadcast;
        let unscaled = broadcast && (case.alpha, case.beta) == (Value::ONE, Value::ZERO);
        let ranks = [case.a.shape.len(), case.b.shape.len()];
        let batches = linear && ranks == [3, 3] && case.a.shape[0] == case.b.shape[0];
        let blas = || in_place.then(|| Blas::new(case)).flatten();
        match self {
            Self::Blas => blas().is_some(),
            Self::BlasStrided => blas().is_some_and(|blas| blas.steps().is_some()),
            Self::BlasGrouped => blas().is_some_and(|blas| blas.has_separate_outputs()),
            Self::Raw | Self::RawGrouped => in_place,
            Self::RawStrided => in_place && case.matrices().steps().is_some(),
            Self::WriteTo | Self::Plan => true,
            Self::Eval => can_eval,
            Self::Packed | Self::PackedPlan => ranks[1] == 2,
            _ if case.conjugate.contains(&true) => false,
            Self::Matmul => linear && unscaled,
            Self::Affine => case.bias.is_some() && unscaled && !needs_builder,
            Self::Bmm => batches && unscaled,
            Self::Baddbmm => batches && broadcast,
            Self::Addbmm => batches && case.rule == BatchRule::Summed,
            Self::Addmm => linear && ranks == [2, 2],
            Self::Addmv => linear && ranks == [2, 1],
            Self::Addr => linear && ranks == [2, 2] && case.a.shape[1] == 1,
            Self::Dot => linear && unscaled && ranks == [1, 1],
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub entry: Entry,
    pub options: Options,
}

/// Hears what a call returned, and what the output's whole buffer held afterwards.
pub type Report<'a> = dyn FnMut(Call, Result<(), Error>, &[Value]) + 'a;

pub fn elements<T: Sample>(array: &Array) -> Vec<T> {
    array.data.iter().map(|&value| T::from_value(value)).collect()
}

pub fn values<T: Sample>(elements: &[T]) -> Vec<Value> {
    elements.iter().map(|element| element.value()).collect()
}

/// Makes each call in each placement, on a fresh output.
pub fn run<T: Sample>(case: &Case, calls: &[Call], report: &mut Report<'_>) {
    let before = elements::<T>(&case.out);
    for &placement in case.placements {
        let load = |array: &Array| Buffer::new(&elements::<T>(array), placement);
        let (a, b) = (load(&case.a), load(&case.b));
        let extras =
            [&case.c, &case.input, &case.bias, &case.scale].map(|array| array.as_ref().map(load));
        let [c, input, bias, scale] = extras.each_ref().map(Option::as_deref);
        let b = if case.b_alias == Some(Alias::A) { &a } else { &b };
        let inputs = Inputs { case, a: &a, b, c, input, bias, scale };
        let mut out = Buffer::new(&before, placement);
        for &call in calls {
            out.copy_from_slice(&before);
            let outcome = inputs.call(call, &mut out);
            report(call, outcome, &values(&out));
        }
    }
}

/// A case, and the buffers that it reads.
struct Inputs<'a, T> {
    case: &'a Case,
    a: &'a [T],
    b: &'a [T],
    c: Option<&'a [T]>,
    input: Option<&'a [T]>,
    bias: Option<&'a [T]>,
    scale: Option<&'a [T]>,
}

pub fn view<'a, T>(array: &Array, buffer: &'a [T]) -> Result<TensorRef<'a, T>, Error> {
    TensorRef::with_strides(buffer, array.offset, &array.shape, &array.strides)
}

pub fn view_mut<'a, T>(array: &Array, buffer: &'a mut [T]) -> Result<TensorMut<'a, T>, Error> {
    TensorMut::with_strides(buffer, array.offset, &array.shape, &array.strides)
}

impl<'a, T: Sample> Inputs<'a, T> {
    fn scalars(&self) -> [T::Scalar; 2] {
        [T::scalar(self.case.alpha), T::scalar(self.case.beta)]
    }

    fn activation(&self) -> Activation {
        if self.case.relu { Activation::Relu } else { Activation::Identity }
    }

    /// The input, the bias and the scale.
    fn addends(&self) -> Result<[Option<TensorRef<'a, T>>; 3], Error> {
        let optional = |array: &Option<Array>, buffer: Option<&'a [T]>| {
            array.as_ref().zip(buffer).map(|(array, buffer)| view(array, buffer)).transpose()
        };
        let Case { input, bias, scale, .. } = self.case;
        Ok([optional(input, self.input)?, optional(bias, self.bias)?, optional(scale, self.scale)?])
    }

    fn call(&self, call: Call, out: &mut [T]) -> Result<(), Error> {
        let Call { entry, options } = call;
        let blas = || Blas::new(self.case).expect("a case that BLAS can state");
        let (scalars, factors) = (self.scalars(), [self.a, self.b]);
        match entry {
            Entry::Blas => blas().single(options, scalars, factors, out),
            Entry::BlasStrided => blas().strided(options, scalars, factors, out),
            Entry::BlasGrouped => blas().grouped(options, scalars, factors, out),
            _ if entry.is_raw() => {
                self.raw(call, out);
                Ok(())
            }
            _ if Entry::NAMED.contains(&entry) => self.named(entry, out),
            _ if self.c.is_some() => self.chain(call, out),
            _ => self.product(call, out),
        }
    }

    fn product(&self, Call { entry, options }: Call, out: &mut [T]) -> Result<(), Error> {
        let (case, [alpha, beta]) = (self.case, self.scalars());
        let (a, b) = (view(&case.a, self.a)?, view(&case.b, self.b)?);
        let packs = matches!(entry, Entry::Packed | Entry::PackedPlan);
        let packed = packs.then(|| Packed::new_with(options, b)).transpose()?;
        let right: RightOperand<T> = packed.as_ref().map_or(b.into(), Into::into);
        let product =
            case.equation.as_ref().map_or(Product::new(a, right), |it| contract(it, a, b));
        let mut product = product.alpha(alpha).beta(beta).options(options);
        let [input, bias, scale] = self.addends()?;
        product = input.map_or(product, |input| product.input(input));
        product = bias.map_or(product, |bias| product.bias(bias));
        product = scale.map_or(product, |scale| product.scale(scale));
        product = if case.conjugate[0] { product.conjugate_a() } else { product };
        product = if case.conjugate[1] { product.conjugate_b() } else { product };
        product = if case.is_batch_invariant { product.batch_invariant() } else { product };
        product = product.batch_rule(case.rule).activation(self.activation());
        match entry {
            Entry::Eval => product.eval().map(|result| self.scatter(&result, product.shape(), out)),
            Entry::Plan | Entry::PackedPlan => {
                let plan = Plan::new(product, &view_mut(&case.out, &mut out.to_vec())?)?;
                if case.equation.is_none() && out.len().is_multiple_of(2) {
                    return self.built_plan(packed.as_ref(), options, out);
                }
                let mut inputs = PlanInputs::new(self.a);
                inputs = if packs { inputs } else { inputs.b(self.b) };
                inputs = self.input.map_or(inputs, |input| inputs.input(input));
                inputs = self.bias.map_or(inputs, |bias| inputs.bias(bias));
                inputs = self.scale.map_or(inputs, |scale| inputs.scale(scale));
                drop(packed);
                plan.run_with(inputs, out)
            }
            _ => product.write_to(view_mut(&case.out, out)?),
        }
    }

    /// A plan from layouts alone, whose slices start at their lowest elements.
    fn built_plan(
        &self,
        packed: Option<&Packed<T>>,
        options: Options,
        out: &mut [T],
    ) -> Result<(), Error> {
        fn layout(array: &Array) -> (&[usize], &[isize]) {
            (&array.shape, &array.strides)
        }
        fn lowest(Array { offset, shape, strides, .. }: &Array) -> usize {
            let backward = shape.iter().zip(strides).filter(|&(_, &stride)| stride < 0);
            let spans = backward.map(|(&len, stride)| (len - 1) * stride.unsigned_abs());
            if shape.contains(&0) { 0 } else { offset - spans.sum::<usize>() }
        }
        let (case, [alpha, beta]) = (self.case, self.scalars());
        let mut plan = Plan::builder().a(layout(&case.a)).output(layout(&case.out));
        let mut inputs = PlanInputs::new(&self.a[lowest(&case.a)..]);
        (plan, inputs) = match packed {
            Some(packed) => (plan.packed(packed), inputs),
            None => (plan.b(layout(&case.b)), inputs.b(&self.b[lowest(&case.b)..])),
        };
        if let Some((array, input)) = case.input.as_ref().zip(self.input) {
            (plan, inputs) = (plan.input(layout(array)), inputs.input(&input[lowest(array)..]));
        }
        if let Some((array, bias)) = case.bias.as_ref().zip(self.bias) {
            (plan, inputs) = (plan.bias(layout(array)), inputs.bias(&bias[lowest(array)..]));
        }
        if let Some((array, scale)) = case.scale.as_ref().zip(self.scale) {
            (plan, inputs) = (plan.scale(layout(array)), inputs.scale(&scale[lowest(array)..]));
        }
        plan = if case.conjugate[0] { plan.conjugate_a() } else { plan };
        plan = if case.conjugate[1] { plan.conjugate_b() } else { plan };
        plan = if case.is_batch_invariant { plan.batch_invariant() } else { plan };
        let plan = plan.alpha(alpha).beta(beta).batch_rule(case.rule).activation(self.activation());
        plan.options(options).build()?.run_with(inputs, &mut out[lowest(&case.out)..])
    }

    fn chain(&self, Call { entry, options }: Call, out: &mut [T]) -> Result<(), Error> {
        let (case, [alpha, beta]) = (self.case, self.scalars());
        let b: MiddleOperand<T> = match case.b_alias {
            Some(Alias::Output) => InPlace.into(),
            _ => view(&case.b, self.b)?.into(),
        };
        let (array, buffer) = case.c.as_ref().zip(self.c).expect("a third factor");
        let chain = Chain::new(view(&case.a, self.a)?, b, view(array, buffer)?);
        let mut chain =
            chain.alpha(alpha).beta(beta).activation(self.activation()).options(options);
        let [input, bias, scale] = self.addends()?;
        chain = input.map_or(chain, |input| chain.input(input));
        chain = bias.map_or(chain, |bias| chain.bias(bias));
        chain = scale.map_or(chain, |scale| chain.scale(scale));
        chain = if case.conjugate[0] { chain.conjugate_a() } else { chain };
        chain = if case.conjugate[1] { chain.conjugate_b() } else { chain };
        chain = if case.conjugate_c { chain.conjugate_c() } else { chain };
        match entry {
            Entry::Eval => chain.eval().map(|result| self.scatter(&result, chain.shape(), out)),
            _ => chain.write_to(view_mut(&case.out, out)?),
        }
    }

    /// Puts a new tensor, whose shape was `foretold`, where the case's output lies.
    fn scatter(&self, result: &Tensor<T>, foretold: Result<Vec<usize>, Error>, out: &mut [T]) {
        assert_eq!(result.shape(), self.case.out.shape);
        assert_eq!(result.shape(), foretold.unwrap());
        for (position, &element) in self.case.out.positions().into_iter().zip(result.as_slice()) {
            out[position] = element;
        }
    }

    fn named(&self, entry: Entry, buffer: &mut [T]) -> Result<(), Error> {
        let (case, [alpha, beta], [input, bias, _]) = (self.case, self.scalars(), self.addends()?);
        let (a, b) = (view(&case.a, self.a)?, view(&case.b, self.b)?);
        let out = view_mut(&case.out, buffer)?;
        match entry {
            Entry::Matmul => matmul(a, b, out),
            Entry::Affine => affine(a, b, bias.expect("a bias"), self.activation(), out),
            Entry::Bmm => bmm(a, b, out),
            Entry::Baddbmm => baddbmm(input, a, b, beta, alpha, out),
            Entry::Addbmm => addbmm(input, a, b, beta, alpha, out),
            Entry::Addmm => addmm(input, a, b, beta, alpha, out),
            Entry::Addmv => addmv(input, a, b, beta, alpha, out),
            Entry::Addr => addr(input, a.selected(1, 0)?, b.selected(0, 0)?, beta, alpha, out),
            Entry::Dot => dot(a, b).map(|sum| buffer[case.out.offset] = sum),
            _ => unreachable!("{entry:?} is not a named function"),
        }
    }

    fn raw(&self, Call { entry, options }: Call, out: &mut [T]) {
        let (case, [alpha, beta]) = (self.case, self.scalars());
        let valid = view(&case.a, self.a).and(view(&case.b, self.b)).and(view_mut(&case.out, out));
        valid.expect("operands that lie in their buffers");
        let matrices = case.matrices();
        let ([m, n, k], [a_strides, b_strides, c_strides]) = (matrices.sizes, matrices.strides);
        let product = raw::Gemm::new(m, n, k, a_strides, b_strides, c_strides);
        let product =
            product.alpha(alpha).beta(beta).conjugate(case.conjugate[0], case.conjugate[1]);
        let (a, b, c) = (self.a.as_ptr(), self.b.as_ptr(), out.as_mut_ptr());
        let pointers =
            |[i, j, l]: [usize; 3]| (a.wrapping_add(i), b.wrapping_add(j), c.wrapping_add(l));
        let items = matrices.items.iter().map(|&starts| pointers(starts));
        // SAFETY: the matrices are those of the views that were just found valid, and the output
        // is borrowed exclusively.
        unsafe {
            match entry {
                Entry::Raw => items.for_each(|(a, b, c)| product.run(options, a, b, c)),
                Entry::RawStrided => {
                    let ((a, b, c), count) = (pointers(matrices.first()), items.len());
                    let [a_step, b_step, c_step] = matrices.steps().expect("even steps");
                    product.run_strided(options, (a, a_step), (b, b_step), (c, c_step), count);
                }
                _ => {
                    let (a, b, c): (Vec<_>, Vec<_>, Vec<_>) = items.collect();
                    let third = c.len() / 3;
                    let groups = [third..c.len(), 0..0, 0..third].map(|part| {
                        let (a, b, c) = (&a[part.clone()], &b[part.clone()], &c[part]);
                        raw::Group::new(product, a.as_ptr(), b.as_ptr(), c.as_ptr(), c.len())
                    });
                    raw::gemm_batch(options, &groups);
                }
            }
        }
    }
}
