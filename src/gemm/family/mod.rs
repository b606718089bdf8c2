//! Kernel families: which kernels exist for each stored type and instruction set, as data.
//!
//! A product names four types. The kernels read A and write C as the type that is summed in, and
//! read B as it is stored. A narrower A is widened by its own packing kernels, and a narrower
//! output is rounded by the epilogue.

#[macro_use]
mod shapes;
#[cfg(feature = "mixed")]
pub(crate) mod narrow;
#[cfg(neon_simd)]
mod neon;
mod panels;
mod portable;
#[cfg(wasm_simd)]
mod simd128;
mod tile_plan;
#[cfg(x86_simd)]
mod x86;

pub(crate) use panels::PanelLayout;
pub(crate) use tile_plan::TilePlan;

use super::kernel::{Kernel, PackArgs, Packer};
use crate::{
    number::{Number, Stored},
    options::Isa,
    problem::Source,
};

/// The types of a product.
pub(crate) trait Family {
    type A: Factor<Wide = Self::Sum>;
    type B: Factor<Wide = Self::Sum>;
    type Sum: Number + Factor<Wide = Self::Sum>;
    /// Also that of the input and the bias.
    type Out: Stored<Wide = Self::Sum>;
}

impl<A: Factor<Wide = W>, B: Factor<Wide = W>, Out: Stored<Wide = W>, W> Family for (A, B, Out)
where
    W: Number + Factor<Wide = W>,
{
    type A = A;
    type B = B;
    type Sum = W;
    type Out = Out;
}

/// The matrices of a product of these types.
pub(crate) type SourceOf<F> = Source<<F as Family>::A, <F as Family>::B, <F as Family>::Out>;

/// A type that A, B and the output of one product can all have.
pub(crate) trait Native: Factor<Wide: Factor<Wide = Self::Wide>> {}

impl<T: Factor<Wide: Factor<Wide = T::Wide>>> Native for T {}

/// A type that A or B can be stored in.
pub(crate) trait Factor: Stored {
    /// The widest kernels of `isa`, which the processor must have for them to be called. They and
    /// those of the wide type agree in `lanes` and `panel`, all down the narrower ones.
    fn kernels(isa: Isa) -> &'static Kernels<Self>;
}

/// The kernels that read a `B` into one vector type.
pub(crate) struct Kernels<B: Stored> {
    pub lanes: usize,
    /// The vectors across the main tile, and so across a panel of packed B.
    pub panel: usize,
    /// Tiles by vectors, then by rows, each counted from one. Every width up to `panel + 1` has
    /// some, and a wider one may have none. If this is empty, B has to be widened by packing.
    pub tiles: &'static [&'static [Kernel<B>]],
    /// Tiles narrower than a vector, by rows.
    pub partial: &'static [Kernel<B>],
    /// Tiles that end in half a vector: by their whole vectors, then by rows.
    pub half_ended: &'static [&'static [Kernel<B>]],
    /// By depth.
    pub permuted: &'static [Kernel<B>],
    /// By depth: for part of a vector, for one vector and for two.
    pub small_k: [&'static [Kernel<B>]; 3],
    /// For a B of 2 by 2 and of 4 by 4.
    pub squares: Option<[Kernel<B>; 2]>,
    pub pack: Packer<B>,
    pub transpose: Packer<B>,
    /// Only those of an instruction set's widest vector are used.
    pub few_rows: Option<FewRows<B>>,
    /// Likewise, and only for a B of lanes.
    pub interleaved: Option<Kernel<B>>,
    /// For rows that fill at most half a vector. The last of the chain serves a single column.
    pub narrower: Option<&'static Self>,
}

/// Kernels for an A of few rows, which read B once and where it lies.
pub(crate) struct FewRows<B: Stored> {
    pub gemv: Kernel<B>,
    pub dot: Kernel<B>,
    /// For one row, and for more.
    pub dots: [Kernel<B>; 2],
    /// The kernel, and the copy that it needs of an A of this type.
    pub quad_dots: Option<(Kernel<B>, Packer<B>)>,
}

impl<B: Stored> Kernels<B> {
    /// These or narrower ones: those for rows of `cols` elements.
    #[inline]
    pub fn fitting(&'static self, cols: usize) -> &'static Self {
        let mut kernels = self;
        while let Some(narrower) = kernels.narrower.filter(|narrower| cols <= narrower.lanes) {
            kernels = narrower;
        }
        kernels
    }

    /// For an instruction set's widest kernels.
    #[cfg_attr(optimised, inline(always))]
    pub fn few_rows(&self) -> &FewRows<B> {
        self.few_rows.as_ref().expect("the widest vector has these")
    }

    /// For kernels that the selector has found to have it.
    #[cfg_attr(optimised, inline(always))]
    pub fn quad_dots(&self) -> (Kernel<B>, Packer<B>) {
        self.few_rows().quad_dots.expect("it was selected")
    }

    /// The vectors that a row of `cols` elements takes.
    #[inline]
    pub fn vectors(&self, cols: usize) -> usize {
        // `lanes` is a power of two, and a division would show in the time of a tiny product.
        (cols + self.lanes - 1) >> self.lanes.trailing_zeros()
    }

    /// `nr`: the elements across a panel.
    #[inline]
    pub fn width(&self) -> usize {
        self.panel * self.lanes
    }

    /// Widens a matrix with any strides into another.
    ///
    /// # Safety
    /// The processor must have the instruction set, and these kernels must fit the columns. Both
    /// matrices must be valid for `args`, which is not empty, and lie apart.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn copy(&self, args: &PackArgs, from: *const B, to: *mut B::Wide) {
        let args = &args.down_its_items();
        let transposes = args.from[1] != 1 && args.transposes(16 / size_of::<B::Wide>());
        // SAFETY: fitting columns fill half a vector, and a block has at most 16 bytes.
        unsafe { (if transposes { self.transpose } else { self.pack })(args, from, to) }
    }
}

macro_rules! factors {
    ($($type:ty: $portable:ident $(, x86: $avx2:ident $avx512:ident)? $(, others: $other:ident)?;)+) => {$(
        impl Factor for $type {
            #[inline]
            fn kernels(isa: Isa) -> &'static Kernels<Self> {
                match isa {
                    $(
                        #[cfg(x86_simd)]
                        Isa::Avx512 if !crate::simd::target::is_xeon_phi() => &x86::$avx512,
                        #[cfg(x86_simd)]
                        Isa::Avx2 | Isa::Avx512 => &x86::$avx2,
                    )?
                    $(
                        #[cfg(neon_simd)]
                        Isa::Neon => &neon::$other,
                        #[cfg(wasm_simd)]
                        Isa::Simd128 => &simd128::$other,
                    )?
                    _ => &portable::$portable,
                }
            }
        }
    )+};
}

factors! {
    f32: F32, x86: AVX2_F32 AVX512_F32, others: F32;
    f64: F64, x86: AVX2_F64 AVX512_F64, others: F64;
    u8: U8, x86: AVX2_U8 AVX2_U8;
    i8: I8, x86: AVX2_I8 AVX2_I8;
    i16: I16, x86: AVX2_I16 AVX2_I16;
    i32: I32, x86: AVX2_I32 AVX2_I32;
    // No common vector unit multiplies 64-bit integers faster than the scalar one does.
    i64: I64;
}
#[cfg(feature = "half")]
factors! {
    half::f16: F16, x86: AVX2_F16 AVX512_F16, others: F16;
    half::bf16: BF16, x86: AVX2_BF16 AVX512_BF16, others: BF16;
}
#[cfg(feature = "complex")]
factors! {
    num_complex::Complex<f32>: C32, x86: AVX2_C32 AVX512_C32, others: C32;
    num_complex::Complex<f64>: C64, x86: AVX2_C64 AVX512_C64, others: C64;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check<B: Factor<Wide: Factor<Wide = B::Wide>>>() {
        fn chain<B: Factor>(isa: Isa) -> impl Iterator<Item = [usize; 2]> {
            core::iter::successors(Some(B::kernels(isa)), |kernels| kernels.narrower)
                .map(|kernels| [kernels.lanes, kernels.panel])
        }
        for isa in Isa::ALL {
            assert!(chain::<B>(isa).eq(chain::<B::Wide>(isa)), "{isa}");
            assert!(B::kernels(isa).few_rows.is_some());
            for cols in 1..40 {
                assert!(cols >= B::kernels(isa).fitting(cols).lanes / 2, "{cols} on {isa}");
            }
        }
    }

    #[test]
    fn each_type_has_the_vectors_of_its_wide_type_and_one_for_every_width() {
        check::<f32>();
        check::<f64>();
        check::<u8>();
        check::<i8>();
        check::<i16>();
        check::<i64>();
        #[cfg(feature = "half")]
        [check::<half::f16>, check::<half::bf16>].iter().for_each(|check| check());
        #[cfg(feature = "complex")]
        [check::<num_complex::Complex<f32>>, check::<num_complex::Complex<f64>>]
            .iter()
            .for_each(|check| check());
    }
}
