//! AMD's AOCL-BLAS, as a loop over `cblas_?gemm`, and its low-precision products with B reordered.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::rc::Rc;

use half::bf16;

use crate::Shape;
use crate::dynamic::SharedLibrary;
use crate::float::Float;
use crate::narrow::{Offer, Route};
use crate::route::Routes;

/// `aocl_get_reorder_buf_size_*`: the order, whether B is transposed, which matrix it is, k and n.
type ReorderedSize = unsafe extern "C" fn(u8, u8, u8, i64, i64) -> usize;
/// `aocl_reorder_*`: as above, with the source and the destination before k and B's stride last.
type Reorder<B> = unsafe extern "C" fn(u8, u8, u8, *const B, *mut Line, i64, i64, i64);
/// `aocl_gemm_*`: BLAS's arguments, with a format after A and after B, and post-operations last.
#[rustfmt::skip]
type Gemm<A, C> = unsafe extern "C" fn(
    u8, u8, u8, i64, i64, i64, C, *const A, i64, u8, *const Line, i64, u8, C, *mut C, i64, *mut c_void,
);

/// A cache line of reordered weights.
#[derive(Clone)]
#[repr(C, align(64))]
struct Line([u8; 64]);

pub(crate) struct Aocl {
    pub description: String,
    library: SharedLibrary,
}

impl Aocl {
    pub fn load() -> Result<Self, String> {
        // BLIS asks for it by name, and its folder is not on the search path.
        SharedLibrary::open("aocl", "libomp.so")?;
        let library = SharedLibrary::open("aocl", "libblis-mt.so")?;
        type ArchName = unsafe extern "C" fn(c_int) -> *const c_char;
        // SAFETY: these are the signatures in blis.h, and the names are static C strings.
        let (version, kernels) = unsafe {
            library.function::<unsafe extern "C" fn()>("bli_init")();
            let arch = library.function::<unsafe extern "C" fn() -> c_int>("bli_arch_query_id")();
            let kernels = CStr::from_ptr(library.function::<ArchName>("bli_arch_string")(arch));
            (library.text("bli_info_get_version_str"), kernels.to_string_lossy())
        };
        let version = version.split(' ').nth(1).unwrap_or(&version);
        Ok(Self { description: format!("aocl {version} ({kernels})"), library })
    }

    pub fn offer<T: Float>(&self, routes: &mut Routes<T>) {
        let set_threads = self.thread_setter();
        let gemm_loop = self.library.cblas_loop(&routes.shape);
        routes.threaded_loop(move |items, threads| {
            set_threads(threads);
            gemm_loop(items);
        });
    }

    pub fn int8(&self, shape: &Shape, b: &[i8], threads: usize) -> Offer<u8, i32> {
        // SAFETY: the name spells these types.
        unsafe { self.reordered("u8s8s32os32", shape, b, threads) }
    }

    pub fn bf16(&self, shape: &Shape, b: &[bf16], threads: usize) -> Offer<bf16, f32> {
        // SAFETY: the name spells these types.
        unsafe { self.reordered("bf16bf16f32of32", shape, b, threads) }
    }

    /// # Safety
    /// `types` must end the names of the functions for `A`, `B` and `C`.
    unsafe fn reordered<A: 'static, B, C: From<u8> + 'static>(
        &self,
        types: &str,
        shape: &Shape,
        b: &[B],
        threads: usize,
    ) -> Offer<A, C> {
        assert_eq!(b.len(), shape.k * shape.n);
        let [m, n, k] = [shape.m, shape.n, shape.k].map(|size| size as i64);
        // SAFETY: by the caller's promise these are the signatures in aocl_gemm_interface_apis.h.
        // `b` is k by n, and the destination has the size that the library asks for.
        let (gemm, reordered) = unsafe {
            let size: ReorderedSize =
                self.library.function(&format!("aocl_get_reorder_buf_size_{types}"));
            let reorder: Reorder<B> = self.library.function(&format!("aocl_reorder_{types}"));
            let gemm: Gemm<A, C> = self.library.function(&format!("aocl_gemm_{types}"));
            let lines = size(b'r', b'n', b'B', k, n).div_ceil(size_of::<Line>());
            if lines == 0 {
                return Err(format!("it has no {types} product on this processor"));
            }
            let mut reordered = vec![Line([0; 64]); lines];
            reorder(b'r', b'n', b'B', b.as_ptr(), reordered.as_mut_ptr(), k, n, n);
            (gemm, Rc::new(reordered))
        };
        let route = |way, threads| {
            let (reordered, set_threads) = (Rc::clone(&reordered), self.thread_setter());
            Route::new(way, shape, move |a: &[A], c: &mut [C]| {
                set_threads(threads);
                let (a, b, c) = (a.as_ptr(), reordered.as_ptr(), c.as_mut_ptr());
                let [one, zero] = [1, 0].map(C::from);
                // SAFETY: a route passes an A and a C of its shape, for which B was reordered.
                unsafe {
                    gemm(
                        b'r',
                        b'n',
                        b'n',
                        m,
                        n,
                        k,
                        one,
                        a,
                        k,
                        b'n',
                        b,
                        n,
                        b'r',
                        zero,
                        c,
                        n,
                        null_mut(),
                    )
                };
            })
        };
        let mut routes = vec![route("reordered", 1)];
        if threads > 1 {
            routes.push(route("reordered, own threads", threads));
        }
        Ok(routes)
    }

    /// Sets how many threads the calling thread's products use.
    fn thread_setter(&self) -> impl Fn(usize) + Copy + use<> {
        // SAFETY: this is the signature in blis.h, whose `dim_t` has 64 bits.
        let set_threads: unsafe extern "C" fn(i64) =
            unsafe { self.library.function("bli_thread_set_num_threads_local") };
        // SAFETY: it changes only this thread's setting.
        move |threads| unsafe { set_threads(threads as i64) }
    }
}
