//! LIBXSMM 2: a kernel generated once for the shape, then called for each item.
//!
//! As in 1.17 the kernels are column-major, so our B is their left operand, and they take only
//! alpha 1 and beta 0 or 1. They can transpose either operand. A transposed B is also offered to a
//! plain kernel after LIBXSMM's own transpose, which a shared B needs only once in a call.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr::null;

use crate::Shape;
use crate::dynamic::{SharedLibrary, int};
use crate::float::Float;
use crate::indexed::Triples;
use crate::libxsmm::with_scratch;
use crate::route::Routes;

const TRANSPOSE_LEFT: c_uint = 1;
const TRANSPOSE_RIGHT: c_uint = 2;
const BETA_ZERO: c_uint = 4;
const PREFETCH_NONE: c_uint = 0;
const REDUCE_BY_OFFSET: c_int = 2;
const UNARY_TRANSPOSE: c_int = 29;
/// A kernel transposes its left operand onto the stack, of which rayon's threads have 2 MiB.
const STACK_COPY_BYTES: usize = 1 << 20;

/// `libxsmm_gemm_shape`.
#[repr(C)]
struct GemmShape {
    sizes: [c_int; 3],
    leading: [c_int; 3],
    types: [c_int; 4],
}

/// `libxsmm_meltw_unary_shape`.
#[repr(C)]
struct UnaryShape {
    sizes: [c_int; 2],
    leading: [c_int; 2],
    types: [c_int; 3],
}

/// `libxsmm_gemm_param` with three matrices, and `libxsmm_meltw_unary_param` with two.
#[repr(C)]
struct Parameters<T, const MATRICES: usize> {
    state: [*const c_void; 4],
    /// A matrix's address, then five pointers of which only batch-reduce reads one: to its offsets.
    matrices: [[*const T; 6]; MATRICES],
}

impl<T, const MATRICES: usize> Parameters<T, MATRICES> {
    fn new() -> Self {
        Self { state: [null(); 4], matrices: [[null(); 6]; MATRICES] }
    }

    #[inline(always)]
    fn with(&mut self, addresses: [*const T; MATRICES]) -> &Self {
        self.matrices.iter_mut().zip(addresses).for_each(|(matrix, address)| matrix[0] = address);
        self
    }
}

/// `libxsmm_gemm_batch_reduce_config`.
#[repr(C)]
struct BatchReduce {
    kind: c_int,
    stride_hints: [c_int; 2],
    unroll_hint: u8,
}

type Kernel<T, const MATRICES: usize> = unsafe extern "C" fn(&Parameters<T, MATRICES>);

pub(crate) struct Libxsmm2 {
    pub description: String,
    library: SharedLibrary,
}

impl Libxsmm2 {
    pub fn load() -> Result<Self, String> {
        let library = SharedLibrary::open("libxsmm2", "libxsmm.so.2")?;
        // SAFETY: these are the signatures in libxsmm.h.
        let target = unsafe {
            library.function::<unsafe extern "C" fn()>("libxsmm_init")();
            library.text("libxsmm_get_target_arch")
        };
        Ok(Self { description: format!("libxsmm2 ({target})"), library })
    }

    pub fn offer<T: Float>(&self, routes: &mut Routes<T>) {
        let shape @ Shape { n, k, alpha, beta, transpose_b, .. } = routes.shape;
        if alpha != 1.0 || (beta != 0.0 && beta != 1.0) {
            return;
        }
        let ldb = shape.storage()[1].leading;
        if (!transpose_b || n * k * size_of::<T>() <= STACK_COPY_BYTES)
            && let Some(kernel) = self.gemm::<T>(&shape, ldb)
        {
            routes.serial("kernel", move |items| {
                let mut parameters = Parameters::new();
                // SAFETY: `Items` vouches for one item of the kernel's shape at each pointer.
                items.for_each(|a, b, c| unsafe { kernel(parameters.with([b, a, c])) });
            });
        }
        if transpose_b
            && let Some(transpose) = self.transpose::<T>([n, k], ldb)
            && let Some(kernel) = self.gemm::<T>(&Shape { transpose_b: false, ..shape }, n)
        {
            routes.serial("transpose B, kernel", move |items| {
                let (mut product, mut transposition) = (Parameters::new(), Parameters::new());
                with_scratch(k * n, |copy: *mut T| {
                    let mut copied = null();
                    // SAFETY: `Items` vouches for the item, and the scratch holds k x n elements.
                    items.for_each(|a, b, c| unsafe {
                        if b != copied {
                            transpose(transposition.with([b, copy]));
                            copied = b;
                        }
                        kernel(product.with([copy, a, c]));
                    });
                });
            });
        }
    }

    fn gemm<T: Float>(&self, shape: &Shape, ldb: usize) -> Option<Kernel<T, 3>> {
        type Dispatch<T> = unsafe extern "C" fn(GemmShape, c_uint, c_uint) -> Option<Kernel<T, 3>>;
        let [lda, _, ldc] = shape.storage().map(|operand| operand.leading);
        let flags = (c_uint::from(shape.transpose_b) * TRANSPOSE_LEFT)
            | (c_uint::from(shape.transpose_a) * TRANSPOSE_RIGHT)
            | (c_uint::from(shape.beta == 0.0) * BETA_ZERO);
        let shape = GemmShape {
            sizes: [shape.n, shape.m, shape.k].map(int),
            leading: [ldb, lda, ldc].map(int),
            types: [data_type::<T>(); 4],
        };
        // SAFETY: this is the signature in libxsmm.h. It returns null for what it cannot generate.
        unsafe {
            let dispatch: Dispatch<T> = self.library.function("libxsmm_dispatch_gemm");
            dispatch(shape, flags, PREFETCH_NONE)
        }
    }

    /// `C[l] += A[i] B[j]` on dense squares, by a batch-reduce kernel for each output.
    pub fn triples(&self, side: usize, sorted: &[[usize; 3]]) -> Option<Triples> {
        type Dispatch =
            unsafe extern "C" fn(GemmShape, c_uint, c_uint, BatchReduce) -> Option<Kernel<f64, 3>>;
        let shape = GemmShape {
            sizes: [int(side); 3],
            leading: [int(side); 3],
            types: [data_type::<f64>(); 4],
        };
        let reduce = BatchReduce { kind: REDUCE_BY_OFFSET, stride_hints: [0; 2], unroll_hint: 0 };
        // SAFETY: this is the signature in libxsmm.h. It returns null for what it cannot generate.
        let kernel = unsafe {
            let dispatch: Dispatch = self.library.function("libxsmm_dispatch_brgemm");
            dispatch(shape, 0, PREFETCH_NONE, reduce)?
        };
        let area = side * side;
        let [of_a, of_b] = [0, 1]
            .map(|factor| Vec::from_iter(sorted.iter().map(|triple| 8 * area * triple[factor])));
        let runs = Vec::from_iter(
            sorted.chunk_by(|left, right| left[2] == right[2]).map(|run| (run[0][2], run.len())),
        );
        let needed = [0, 1, 2].map(|operand| {
            sorted.iter().map(|triple| (triple[operand] + 1) * area).max().unwrap_or(0)
        });
        Some(Box::new(move |a, b, c| {
            assert!(a.len() >= needed[0] && b.len() >= needed[1] && c.len() >= needed[2]);
            let (mut parameters, mut start) = (Parameters::new(), 0);
            for (output, count) in &runs {
                parameters.state[2] = std::ptr::from_ref(count).cast();
                parameters.matrices[0][1] = of_b[start..].as_ptr().cast();
                parameters.matrices[1][1] = of_a[start..].as_ptr().cast();
                // SAFETY: the run's offsets, in bytes, name blocks that the slices have.
                unsafe {
                    kernel(parameters.with([
                        b.as_ptr(),
                        a.as_ptr(),
                        c[output * area..].as_mut_ptr(),
                    ]))
                };
                start += count;
            }
        }))
    }

    /// A transposing copy into a dense matrix.
    fn transpose<T>(&self, [rows, row_len]: [usize; 2], leading: usize) -> Option<Kernel<T, 2>> {
        type Dispatch<T> = unsafe extern "C" fn(c_int, UnaryShape, c_uint) -> Option<Kernel<T, 2>>;
        let shape = UnaryShape {
            sizes: [row_len, rows].map(int),
            leading: [leading, rows].map(int),
            types: [data_type::<T>(); 3],
        };
        // SAFETY: this is the signature in libxsmm.h. It returns null for what it cannot generate.
        unsafe {
            let dispatch: Dispatch<T> = self.library.function("libxsmm_dispatch_meltw_unary");
            dispatch(UNARY_TRANSPOSE, shape, 0)
        }
    }
}

/// `libxsmm_datatype`: 0 for f64 and 1 for f32.
fn data_type<T>() -> c_int {
    c_int::from(size_of::<T>() == 4)
}
