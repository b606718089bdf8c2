//! The choices that travel with a call.

use core::fmt;

/// Who computes a product. See [`Options`] for an example.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// The vendor library if one is built in, except for small items; otherwise native.
    #[default]
    Auto,
    /// This crate's own kernels.
    Native,
    /// Intel's MKL, with feature `mkl` or `mkl-custom`.
    Mkl,
    /// OpenBLAS, with feature `openblas`.
    OpenBlas,
    /// The CBLAS that the application links, with feature `cblas`. Or Accelerate, with feature
    /// `accelerate` on Apple's systems.
    Cblas,
}

impl Backend {
    pub(crate) const ALL: [Self; 5] =
        [Self::Auto, Self::Native, Self::Mkl, Self::OpenBlas, Self::Cblas];

    /// The name that `BATCHGEMM_BACKEND` takes.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Native => "native",
            Self::Mkl => "mkl",
            Self::OpenBlas => "openblas",
            Self::Cblas => "cblas",
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// An instruction set of the native backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// Plain Rust, for any processor.
    Portable,
    /// x86-64 with AVX2, FMA and F16C.
    Avx2,
    /// x86-64 with AVX-512F.
    Avx512,
    /// AArch64 with NEON.
    Neon,
    /// WebAssembly with SIMD128: with that target feature, or with feature `wasm-simd128`.
    Simd128,
}

/// Whether the processor has all the x86 features: asked at run time where `std` can.
macro_rules! has_x86 {
    ($($feature:tt),+) => {{
        #[cfg(all(target_arch = "x86_64", feature = "std"))]
        let present = $(std::is_x86_feature_detected!($feature))&&+;
        #[cfg(not(all(target_arch = "x86_64", feature = "std")))]
        let present = cfg!(all(target_arch = "x86_64", $(target_feature = $feature),+));
        present
    }};
}
#[cfg(x86_simd)]
pub(crate) use has_x86;

impl Isa {
    /// Every instruction set, the preferred first.
    pub(crate) const ALL: [Self; 5] =
        [Self::Avx512, Self::Avx2, Self::Neon, Self::Simd128, Self::Portable];

    /// Whether this processor and this build can run it.
    ///
    /// ```
    /// assert!(batchgemm::Isa::Portable.is_available());
    /// ```
    #[must_use]
    pub fn is_available(self) -> bool {
        match self {
            Self::Portable => true,
            Self::Avx2 => cfg!(x86_simd) && has_x86!("avx2", "fma", "f16c"),
            Self::Avx512 => {
                Self::Avx2.is_available() && (cfg!(batchgemm_emulate_avx512) || has_x86!("avx512f"))
            }
            Self::Neon => cfg!(all(
                target_arch = "aarch64",
                target_feature = "neon",
                target_endian = "little"
            )),
            Self::Simd128 => cfg!(wasm_simd),
        }
    }

    /// The name that `BATCHGEMM_ISA` takes.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
            Self::Neon => "neon",
            Self::Simd128 => "simd128",
        }
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// A function applied to each element of the result, last of all. See [`affine`](crate::affine) for
/// an example.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// Leaves the result as it is.
    #[default]
    Identity,
    /// Replaces negative values with zero. NaN stays NaN. Refused for complex elements.
    Relu,
    /// `x Φ(x)`, where Φ is the standard normal distribution. This and the following ones are for
    /// real floats only.
    Gelu,
    /// GELU's approximation `x (1 + tanh(√(2/π) (x + 0.044715 x³))) / 2`.
    GeluTanh,
    /// `x / (1 + exp(-x))`, also called swish.
    Silu,
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// The hyperbolic tangent.
    Tanh,
}

/// Where and on how many threads one call runs.
///
/// What is not set here comes from the environment variables `BATCHGEMM_BACKEND`,
/// `BATCHGEMM_ISA` and `BATCHGEMM_NUM_THREADS`, which are read once. Without those, a call takes
/// [`Backend::Auto`], the best instruction set of the processor, and as many threads of the
/// current rayon pool as its work is worth.
///
/// ```
/// use batchgemm::{Backend, Options, Product, TensorRef};
///
/// let options = Options::new().backend(Backend::Native).threads(1);
/// let a = TensorRef::new(&[1.0_f32, 2.0], &[2])?;
/// assert_eq!(Product::new(a, a).options(options).eval()?.as_slice(), [5.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Options {
    pub(crate) backend: Option<Backend>,
    pub(crate) isa: Option<Isa>,
    pub(crate) threads: Option<usize>,
}

impl Options {
    /// The defaults.
    pub const fn new() -> Self {
        Self { backend: None, isa: None, threads: None }
    }

    /// Chooses the backend. One that is not built in makes the call an error. What no library
    /// computes runs natively all the same: sparse and 8-bit products, and most of `math`.
    pub const fn backend(mut self, backend: Backend) -> Self {
        self.backend = Some(backend);
        self
    }

    /// Chooses the instruction set of the native backend. One that is
    /// [not available](Isa::is_available) makes the call an error.
    pub const fn isa(mut self, isa: Isa) -> Self {
        self.isa = Some(isa);
        self
    }

    /// Uses at most this many threads, the caller's included. Zero lifts the cap.
    /// The threads of OpenBLAS and of another CBLAS do not obey it.
    pub const fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// These, with `earlier` ones where they set nothing.
    ///
    /// ```
    /// use batchgemm::{Backend, Options};
    ///
    /// let earlier = Options::new().backend(Backend::Native).threads(1);
    /// assert_eq!(Options::new().threads(4).or(earlier), earlier.threads(4));
    /// ```
    pub fn or(self, earlier: Self) -> Self {
        Self {
            backend: self.backend.or(earlier.backend),
            isa: self.isa.or(earlier.isa),
            threads: self.threads.or(earlier.threads),
        }
    }
}
