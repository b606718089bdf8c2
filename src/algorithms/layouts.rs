//! A product of operands that do not exist yet, and its hand-over to planning.

use core::{marker::PhantomData, ptr};

use super::prepared::Prepared;
use crate::{
    error::Error,
    gemm::{CompiledFor, Settings},
    number::Stored,
    problem::{Addends, Panels, ProductOptions, Right, Shared, ViewProduct},
    view::{TensorMut, TensorRef, geometry::Strided},
};

#[derive(Clone, Copy)]
pub(crate) struct Layouts<'a, T: Stored, A, B> {
    pub a: Option<Strided<'a>>,
    pub out: Option<Strided<'a>>,
    pub b: Option<Strided<'a>>,
    pub packed: Option<&'a Shared<Panels<B>>>,
    pub input: Option<Strided<'a>>,
    pub bias: Option<Strided<'a>>,
    pub scale: Option<Strided<'a>>,
    pub options: ProductOptions<T::Wide>,
    left: PhantomData<A>,
}

impl<'a, T: CompiledFor<A, B>, A, B> Layouts<'a, T, A, B> {
    pub const EMPTY: Self = Self {
        a: None,
        out: None,
        b: None,
        packed: None,
        input: None,
        bias: None,
        scale: None,
        options: ProductOptions::PLAIN,
        left: PhantomData,
    };

    pub fn prepare(&self, settings: Settings) -> Result<Prepared<T, A, B>, Error> {
        /// # Safety
        /// No element of the view may be touched.
        unsafe fn nowhere<'a, X>((shape, strides): Strided<'_>) -> Result<TensorRef<'a, X>, Error> {
            // SAFETY: less than users must promise, but a view follows its address only to read.
            unsafe { TensorRef::from_raw_parts(ptr::dangling(), shape, strides) }
        }

        let missing = |reason| Error::Unsupported { reason };
        let a = self.a.ok_or(missing("a plan needs an A: call `a`"))?;
        let out = self.out.ok_or(missing("a plan needs an output: call `output`"))?;
        // SAFETY: preparing looks only at the geometry of the views, and they go nowhere else.
        unsafe {
            let b = match (self.b, self.packed) {
                (Some(b), _) => Right::View(nowhere(b)?),
                (None, Some(packed)) => Right::Packed(packed),
                (None, None) => return Err(missing("a plan needs a B: call `b` or `packed`")),
            };
            let [input, bias, scale] = [self.input, self.bias, self.scale]
                .map(|view| view.map(|view| nowhere(view)).transpose());
            let (a, options) = (nowhere(a)?, self.options);
            let addends = Addends { input: input?, bias: bias?, scale: scale? };
            let product = ViewProduct { a, b, addends, options };
            let out = TensorMut::from_raw_parts(ptr::dangling_mut(), out.0, out.1)?;
            Prepared::new(&product, None, &out, settings)
        }
    }
}
