//! From a call whose element type is only `'static` to the raw entry point.

use core::any::{Any, type_name};

use batchgemm::{Element, Options, raw::Gemm};

use crate::{c32, c64};

pub(crate) struct Matrix<Pointer> {
    pub origin: Pointer,
    /// From row to row, then from column to column.
    pub strides: [isize; 2],
    pub conjugate: bool,
}

pub(crate) struct Call<T> {
    /// m, n and k.
    pub sizes: [usize; 3],
    pub dst: Matrix<*mut T>,
    pub lhs: Matrix<*const T>,
    pub rhs: Matrix<*const T>,
    /// `None` if `dst` must not be read.
    pub dst_factor: Option<T>,
    pub product_factor: T,
    pub options: Options,
}

impl<T: 'static> Call<T> {
    /// Finds out what `T` is, which costs nothing once optimised, and computes the product.
    ///
    /// # Safety
    /// As [`crate::gemm`].
    #[inline(always)]
    pub unsafe fn dispatch(&self) {
        let call: &dyn Any = self;
        // SAFETY: the caller's promise.
        unsafe {
            #[cfg(feature = "f16")]
            if let Some(call) = call.downcast_ref::<Call<crate::f16>>() {
                return call.multiply();
            }
            if let Some(call) = call.downcast_ref::<Call<f32>>() {
                call.multiply();
            } else if let Some(call) = call.downcast_ref::<Call<f64>>() {
                call.multiply();
            } else if let Some(call) = call.downcast_ref::<Call<c32>>() {
                call.conjugate_dst(c32::conj);
                call.multiply();
            } else if let Some(call) = call.downcast_ref::<Call<c64>>() {
                call.conjugate_dst(c64::conj);
                call.multiply();
            } else {
                // The signature has no other way to refuse, and the original panics too.
                panic!("gemm cannot multiply matrices of {}", type_name::<T>());
            }
        }
    }
}

impl<T: Element<Scalar: From<T>>> Call<T> {
    /// # Safety
    /// As [`crate::gemm`].
    #[inline(always)]
    unsafe fn multiply(&self) {
        let Self { sizes: [m, n, k], dst, lhs, rhs, .. } = self;
        let product = Gemm::<T>::new(*m, *n, *k, lhs.strides, rhs.strides, dst.strides)
            .alpha(self.product_factor.into())
            .beta(self.dst_factor.map(Into::into).unwrap_or_default())
            .conjugate(lhs.conjugate, rhs.conjugate);
        // SAFETY: the caller's promise.
        unsafe { product.run(self.options, lhs.origin, rhs.origin, dst.origin) }
    }

    /// Conjugates `dst` in place if the call reads it so. The raw entry point conjugates only
    /// factors.
    ///
    /// # Safety
    /// As [`crate::gemm`].
    #[inline(always)]
    unsafe fn conjugate_dst(&self, conjugate: impl Fn(&T) -> T) {
        if !self.dst.conjugate || self.dst_factor.is_none_or(|factor| factor == T::default()) {
            return;
        }
        let mut axes = [0, 1].map(|axis| (self.sizes[axis], self.dst.strides[axis]));
        axes.sort_unstable_by_key(|(_, stride)| stride.unsigned_abs());
        let [(inner_len, inner_stride), (outer_len, outer_stride)] = axes;
        for outer in 0..outer_len as isize {
            for inner in 0..inner_len as isize {
                let offset = outer * outer_stride + inner * inner_stride;
                // SAFETY: it is an element of `dst`, which is initialised since it is read.
                let element = unsafe { &mut *self.dst.origin.offset(offset) };
                *element = conjugate(element);
            }
        }
    }
}
