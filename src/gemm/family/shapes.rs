//! The sets of tile shapes. A macro, since each shape is a type of its own.
//!
//! `$target` is a module whose functions compile a body for an instruction set.

/// Defines such a module, for `$isa` or else for the baseline.
///
/// The compiler puts all instances of a function in the codegen unit of its module, and its memory
/// grows with the largest units. So each kind of kernel has a module here, and each large table a
/// target of its own.
macro_rules! target {
    ($name:ident $(: $isa:ident)?) => {
        #[allow(dead_code, reason = "not every table has every kind of kernel")]
        pub(super) mod $name {
            use crate::{
                gemm::kernel::{Area, Body, KernelArgs, Operands, PackArgs, PackBody},
                number::Stored,
            };

            target!(@kind tiles $($isa)?);
            target!(@kind edges $($isa)?);
            target!(@kind small_k $($isa)?);
            target!(@kind others $($isa)?);

            target! {
                @compile $($isa)?:
                pub unsafe fn packer<T: Stored, P: PackBody<T>>(
                    args: &PackArgs,
                    from: *const T,
                    to: *mut T::Wide,
                ) {
                    // SAFETY: a kernel's conditions are its body's.
                    unsafe { P::run(args, from, to) }
                }
            }
        }
    };
    (@kind $kind:ident $($isa:ident)?) => {
        pub mod $kind {
            use super::*;

            target! {
                @compile $($isa)?:
                pub unsafe fn kernel<B: Stored, K: Body<B>>(
                    args: &KernelArgs<B::Wide>,
                    at: &Operands<B>,
                    area: &Area,
                    items: usize,
                ) {
                    // SAFETY: a kernel's conditions are its body's.
                    unsafe { K::run(args, at, area, items) }
                }
            }
        }
    };
    (@compile: $function:item) => { $function };
    (@compile $isa:ident: $function:item) => {
        crate::simd::target::compile_for!($isa: $function);
    };
}

/// A small-k kernel for each of some depths.
macro_rules! small_k {
    (
        $target:ident, $simd:ty, $b:ty, $panel:literal, [$($depth:literal)*],
        $vectors:literal, $partial:literal
    ) => {
        &[$($target::small_k::kernel::<
            $b, SmallK<$simd, { compiled_depth($depth) }, $vectors, $partial, $panel>
        >),*]
    };
}

/// The [`Kernels`](super::Kernels) that read `$b` into `$simd`. `dots` and `quad_dots` give the
/// vectors of A in their tallest tile, and `interleaved` the side of the largest.
macro_rules! kernels {
    (
        $target:ident, $simd:ty, $b:ty, panel: $panel:literal,
        $(tiles: { $($vectors:literal: [$($rows:literal)*])+ }, partial: [$($low:literal)+],)?
        $(half_ended: { $($wide:literal and $half:ty: [$($high:literal)+])+ },)?
        $(permuted: [$($short:literal)+],)?
        $(small_k: { 1: [$($depth:literal)*] 2: [$($wide_depth:literal)*] },)?
        $(dots: $dots:literal, $(quad_dots: $quads:literal,)?)?
        $(interleaved: $side:literal,)?
        narrower: $narrower:expr
    ) => {{
        use $crate::gemm::kernel::*;
        super::Kernels {
            lanes: <$simd as $crate::simd::Simd>::LANES,
            panel: $panel,
            tiles: &[$($(
                &[$($target::tiles::kernel::<
                    $b, Tiles<$simd, $b, $rows, $vectors, { edge::OVERLAP }, $panel>
                >),*]
            ),+)?],
            partial: &[$($(
                $target::edges::kernel::<$b, Tiles<$simd, $b, $low, 1, { edge::PARTIAL }, $panel>>
            ),+)?],
            half_ended: &[$($(
                &[$(if cfg!(optimised) {
                    $target::edges::kernel::<
                        $b, Tiles<$simd, $b, $high, $wide, { edge::HALF }, $panel, $half>
                    >
                } else {
                    // A whole vector gives the same bits, and that tile is compiled anyway.
                    $target::tiles::kernel::<
                        $b, Tiles<$simd, $b, $high, { $wide + 1 }, { edge::OVERLAP }, $panel>
                    >
                }),+]
            ),+)?],
            // Only an optimiser makes them faster than the others, which give the same bits.
            permuted: match cfg!(any(optimised, test)) {
                true => &[$($($target::others::kernel::<$b, Permuted<$simd, $short>>),+)?],
                false => &[],
            },
            small_k: [
                small_k!($target, $simd, $b, $panel, [$($($depth)*)?], 1, true),
                small_k!($target, $simd, $b, $panel, [$($($depth)*)?], 1, false),
                small_k!($target, $simd, $b, $panel, [$($($wide_depth)*)?], 2, false),
            ],
            squares: None,
            pack: $target::packer::<$b, Pack<$simd, $panel>>,
            transpose: $target::packer::<$b, Transpose<$simd, $panel>>,
            few_rows: kernels!(@optional $(super::FewRows {
                gemv: $target::others::kernel::<$b, Gemv<$simd>>,
                dot: $target::others::kernel::<$b, Dot<$simd>>,
                dots: [
                    $target::others::kernel::<$b, Dots<$simd, 1, false>>,
                    $target::others::kernel::<$b, Dots<$simd, $dots, false>>,
                ],
                quad_dots: kernels!(@optional $((
                    $target::others::kernel::<$b, Dots<$simd, $quads, true>>,
                    $target::packer::<$b, PackQuads<$simd>>,
                ))?),
            })?),
            interleaved: kernels!(
                @optional $($target::others::kernel::<$b, Interleaved<$simd, $side>>)?
            ),
            narrower: $narrower,
        }
    }};
    (@optional) => { None };
    (@optional $kernel:expr) => { Some($kernel) };
}

/// For rows of at most one vector. Only the small-k kernel has the `deeper` sizes.
macro_rules! one_vector {
    (
        $target:ident, $simd:ty, $b:ty, [$($size:literal)+], $($deeper:literal,)*
        narrower: $narrower:expr
    ) => {
        kernels!(
            $target, $simd, $b, panel: 1,
            tiles: { 1: [$($size)+] }, partial: [$($size)+],
            small_k: { 1: [$($size)+ $($deeper)*] 2: [] },
            narrower: $narrower
        )
    };
}

/// Few kernels, for types and targets where build time counts for more than the last of the speed.
macro_rules! compact {
    (
        $target:ident, $simd:ty, $b:ty, $narrower:expr
        $(, small_k: $small_k:tt)? $(, interleaved: $side:literal)?
    ) => {
        kernels!(
            $target, $simd, $b, panel: 2,
            tiles: { 1: [1 2] 2: [1 2 3 4] 3: [1 2] }, partial: [1 2], $(small_k: $small_k,)?
            dots: 2, $(interleaved: $side,)?
            narrower: $narrower
        )
    };
}

/// For 32 registers and a B that is not read as it is summed: a narrow one, whose tiles serve only
/// few rows, or a complex one, which takes two registers for each vector.
#[cfg(any(all(neon_simd, feature = "half"), all(any(x86_simd, neon_simd), feature = "complex")))]
macro_rules! low_for_32_registers {
    (
        $target:ident, $simd:ty, $b:ty, $(small_k: $small_k:tt, interleaved: $side:literal,)?
        narrower: $narrower:expr
    ) => {
        kernels!(
            $target, $simd, $b, panel: 4,
            tiles: { 1: [1 2 3 4] 2: [1 2 3 4] 3: [1 2 3 4] 4: [1 2 3 4 5] 5: [1 2 3 4] },
            partial: [1 2 3 4],
            $(small_k: $small_k,)?
            dots: 4, $(interleaved: $side,)?
            narrower: $narrower
        )
    };
}

/// For a narrow type that these vectors only ever pack.
macro_rules! packers {
    ($target:ident, $simd:ty, $b:ty, panel: $panel:literal, $narrower:expr) => {
        kernels!($target, $simd, $b, panel: $panel, narrower: $narrower)
    };
}

/// The same, but with the kernels that every instruction set's widest vector has.
macro_rules! packers_and_few_rows {
    ($target:ident, $simd:ty, $b:ty, $narrower:expr) => {
        kernels!($target, $simd, $b, panel: 2, dots: 1, narrower: $narrower)
    };
}
