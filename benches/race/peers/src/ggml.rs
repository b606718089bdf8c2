//! ggml's f32 `ggml_mul_mat` on its own threads, through `benches/glue/ggml_product.c`. Its one
//! product is `A * B'` of dense matrices.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use crate::Shape;
use crate::dynamic::{SharedLibrary, int};
use crate::float::Float;
use crate::route::{Items, Routes};

type Handle = NonNull<c_void>;
type Create = unsafe extern "C" fn(c_int, c_int, c_int, c_int, c_int, c_int) -> Option<Handle>;

/// A graph of one product, with its plan.
struct Graph<T> {
    handle: Handle,
    compute: unsafe extern "C" fn(Handle, *const T, *const T, *mut T) -> c_int,
    destroy: unsafe extern "C" fn(Handle),
}

impl<T> Graph<T> {
    fn run(&self, Items { a, b, c, .. }: Items<T>) {
        // SAFETY: `Items` vouches for the batch that the graph was made for.
        assert_eq!(unsafe { (self.compute)(self.handle, a, b, c) }, 0, "ggml's product failed");
    }
}

impl<T> Drop for Graph<T> {
    fn drop(&mut self) {
        // SAFETY: the handle came from `product_create`, and only `self` has it.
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
            Graph {
                handle: create(m, n, k, items, b_items, threads).expect("ggml is out of memory"),
                compute: self.library.function("product_run"),
                destroy: self.library.function("product_destroy"),
            }
        };
        routes.whole("mul_mat", move |items| graph.run(items));
    }
}
