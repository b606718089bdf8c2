//! ggml's `ggml_mul_mat` on its own threads, through `benches/glue/ggml_product.c`. Its one
//! product is `A * B'` of dense matrices.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{NonNull, null};

use crate::Shape;
use crate::dynamic::{SharedLibrary, int};
use crate::float::Float;
use crate::narrow::{Blocks, Offer, Route};
use crate::route::{Items, Routes};

type Handle = NonNull<c_void>;
type Create = unsafe extern "C" fn(c_int, c_int, c_int, c_int, c_int, c_int) -> Option<Handle>;
type CreateWithWeights =
    unsafe extern "C" fn(c_int, c_int, c_int, c_int, *const u8, c_int, c_int) -> Option<Handle>;

/// A graph of one product, with its plan.
struct Graph<T> {
    handle: Handle,
    compute: unsafe extern "C" fn(Handle, *const T, *const T, *mut T) -> c_int,
    destroy: unsafe extern "C" fn(Handle),
}

impl<T> Graph<T> {
    /// # Safety
    /// `handle` must be a new product of `library`, and `T` f32.
    unsafe fn new(library: SharedLibrary, handle: Handle) -> Self {
        // SAFETY: with `T` f32, these are the signatures in ggml_product.c.
        unsafe {
            Self {
                handle,
                compute: library.function("product_run"),
                destroy: library.function("product_destroy"),
            }
        }
    }

    /// # Safety
    /// The buffers must hold the batch that the graph was made for, except a B that it has itself.
    unsafe fn run(&self, a: *const T, b: *const T, c: *mut T) {
        // SAFETY: the caller's promise.
        assert_eq!(unsafe { (self.compute)(self.handle, a, b, c) }, 0, "ggml's product failed");
    }
}

impl<T> Drop for Graph<T> {
    fn drop(&mut self) {
        // SAFETY: the handle is a product of the library, and only `self` has it.
        unsafe { (self.destroy)(self.handle) };
    }
}

pub(crate) struct Ggml {
    pub description: String,
    library: SharedLibrary,
}

impl Ggml {
    pub fn load() -> Result<Self, String> {
        let library = SharedLibrary::open("ggml", "libggml_product.so")?;
        // SAFETY: in ggml.h it takes nothing and returns a string.
        let version = unsafe { library.text("ggml_version") };
        Ok(Self { description: format!("ggml {version}"), library })
    }

    pub fn offer<T: Float>(&self, routes: &mut Routes<T>) {
        let Shape { batch, m, n, k, shared_b, .. } = routes.shape;
        let dense = Shape { transpose_b: true, shared_b, ..Shape::new(batch, m, n, k) };
        if T::LETTER != 's' || routes.shape != dense {
            return;
        }
        let [m, n, k, items, b_items, threads] =
            [m, n, k, batch, if shared_b { 1 } else { batch }, routes.threads].map(int);
        // SAFETY: these are the signatures in ggml_product.c, and `T` is f32.
        let graph = unsafe {
            let create: Create = self.library.function("product_create");
            let handle = create(m, n, k, items, b_items, threads).expect("ggml is out of memory");
            Graph::new(self.library, handle)
        };
        // SAFETY: `Items` vouches for the batch that the graph was made for.
        routes.whole("mul_mat", move |Items { a, b, c, .. }| unsafe { graph.run(a, b, c) });
    }

    /// A route for each buffer type that takes the weights: plain memory, and any that repacks them.
    pub fn quantized(
        &self,
        shape: &Shape,
        format: Blocks,
        blocks: &[u8],
        threads: usize,
    ) -> Offer<f32, f32> {
        let Shape { m, n, k, .. } = *shape;
        assert!(k.is_multiple_of(format.weights()));
        assert_eq!(blocks.len(), n * k / format.weights() * format.bytes());
        if !self.library.has("product_create_with_weights") {
            return Err("installed with older glue; run `benches/install-peers.sh ggml`".to_owned());
        }
        // SAFETY: these are the signatures in ggml_product.c.
        let (type_name, create): (unsafe extern "C" fn(c_int) -> *const c_char, CreateWithWeights) = unsafe {
            (
                self.library.function("buffer_type_name"),
                self.library.function("product_create_with_weights"),
            )
        };
        let [m, n, k, threads] = [m, n, k, threads].map(int);
        let mut routes = Vec::new();
        for index in 0.. {
            // SAFETY: the indices count up to the first null, and the names are static C strings.
            // The size of `blocks` was checked above.
            let (name, graph) = unsafe {
                let name = type_name(index);
                if name.is_null() {
                    break;
                }
                let handle = create(m, n, k, format as c_int, blocks.as_ptr(), index, threads);
                (CStr::from_ptr(name), handle.map(|handle| Graph::new(self.library, handle)))
            };
            routes.extend(graph.map(|graph| {
                // SAFETY: a route passes an A and a C of its shape, and the graph has B.
                Route::new(&name.to_string_lossy(), shape, move |a, c| unsafe {
                    graph.run(a.as_ptr(), null(), c.as_mut_ptr());
                })
            }));
        }
        if routes.is_empty() {
            Err("no buffer type takes the weights".to_owned())
        } else {
            Ok(routes)
        }
    }
}
