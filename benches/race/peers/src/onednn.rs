//! oneDNN's matmul primitive: made once for the whole batch, and run on oneDNN's own threads.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr::{null, null_mut};

use half::bf16;

use crate::dynamic::{SharedLibrary, int};
use crate::float::Float;
use crate::narrow::{self, Offer};
use crate::route::{Items, Route, Routes};
use crate::{Shape, Storage};

type Handle = *mut c_void;
type Status = c_int;
/// `dnnl_dims_t`.
type Dimensions = [i64; 12];

const CPU: c_int = 1;
const IN_ORDER: c_uint = 1;
const BF16: c_int = 2;
const F32: c_int = 3;
const S32: c_int = 4;
const S8: c_int = 5;
const U8: c_int = 6;
const ANY_FORMAT: c_int = 1;
const QUERY_WEIGHTS: c_int = 131;
const SOURCE: c_int = 1;
const DESTINATION: c_int = 17;
const WEIGHTS: c_int = 33;
/// In place of a buffer: oneDNN allocates one.
const ALLOCATE: Handle = std::ptr::without_provenance_mut(usize::MAX);

/// `dnnl_exec_arg_t`: a role and a memory object.
#[repr(C)]
struct Argument(c_int, Handle);

/// `dnnl_primitive_execute`. With OpenMP's threads the primitive has finished when it returns.
type Execute = unsafe extern "C" fn(Handle, Handle, c_int, *const Argument) -> Status;

/// Calls a function that makes an object, which `$objects` then owns; `None` if it fails.
macro_rules! create {
    ($objects:ident, $kind:literal, $function:literal $(, $argument:expr => $type:ty)*) => {{
        let create: unsafe extern "C" fn(&mut Handle $(, $type)*) -> Status =
            $objects.library.function($function);
        let mut handle = null_mut();
        (create(&mut handle $(, $argument)*) == 0).then(|| $objects.keep($kind, handle))
    }};
}

/// oneDNN's objects, which are destroyed together, the newest first.
struct Objects {
    library: SharedLibrary,
    owned: Vec<(&'static str, Handle)>,
}

impl Objects {
    fn keep(&mut self, kind: &'static str, handle: Handle) -> Handle {
        self.owned.push((kind, handle));
        handle
    }

    /// The descriptor of a matrix or a batch that lies as `storage` says, or else as oneDNN likes.
    fn describe(
        &mut self,
        element: c_int,
        sizes: &[usize],
        storage: Option<Storage>,
    ) -> Option<Handle> {
        let padded = |values: &[usize]| -> Dimensions {
            std::array::from_fn(|axis| values.get(axis).map_or(0, |&value| value as i64))
        };
        let (skipped, axes, sizes) = (3 - sizes.len(), int(sizes.len()), padded(sizes));
        // SAFETY: these are the signatures in dnnl.h.
        unsafe {
            let Some(Storage { row_stride, column_stride, batch_stride, len, .. }) = storage else {
                return create!(self, "memory_desc", "dnnl_memory_desc_create_with_tag",
                    axes => c_int, &sizes => &Dimensions, element => c_int, ANY_FORMAT => c_int);
            };
            // A shared B is an axis of length 1, whose stride must still be a whole item.
            let item = if batch_stride == 0 { len } else { batch_stride };
            let strides = padded(&[item, row_stride as usize, column_stride as usize][skipped..]);
            create!(self, "memory_desc", "dnnl_memory_desc_create_with_strides",
                axes => c_int, &sizes => &Dimensions, element => c_int, &strides => &Dimensions)
        }
    }

    /// Attributes that add `beta` times the old C.
    fn attributes(&mut self, beta: f32) -> Option<Handle> {
        type AppendSum = unsafe extern "C" fn(Handle, f32, i32, c_int) -> Status;
        type Attach = unsafe extern "C" fn(Handle, Handle) -> Status;
        // SAFETY: these are the signatures in dnnl.h, and `self` keeps both objects alive.
        unsafe {
            let attributes = create!(self, "primitive_attr", "dnnl_primitive_attr_create")?;
            let steps = create!(self, "post_ops", "dnnl_post_ops_create")?;
            let append_sum: AppendSum = self.library.function("dnnl_post_ops_append_sum");
            let attach: Attach = self.library.function("dnnl_primitive_attr_set_post_ops");
            let added = beta == 0.0 || append_sum(steps, beta, 0, 0) == 0;
            (added && attach(attributes, steps) == 0).then_some(attributes)
        }
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        for &(kind, handle) in self.owned.iter().rev() {
            type Destroy = unsafe extern "C" fn(Handle) -> Status;
            // SAFETY: every `dnnl_*_destroy` has this signature, and each handle is kept once.
            unsafe { self.library.function::<Destroy>(&format!("dnnl_{kind}_destroy"))(handle) };
        }
    }
}

/// A matmul primitive with its memory objects.
struct Matmul {
    _objects: Objects,
    stream: Handle,
    primitive: Handle,
    arguments: [Argument; 3],
    /// Whether B is a reordered copy of oneDNN's own.
    owns_b: bool,
    point: unsafe extern "C" fn(Handle, *const c_void) -> Status,
    execute: Execute,
}

impl Matmul {
    /// With `weights`, B is reordered from them into the layout that oneDNN prefers. The
    /// `elements` are oneDNN's types of A, B and C, of which `B` must be the second.
    fn new<B>(
        library: SharedLibrary,
        shape: &Shape,
        elements: [c_int; 3],
        weights: Option<&[B]>,
    ) -> Option<Self> {
        let Shape { batch, m, n, k, shared_b, alpha, beta, .. } = *shape;
        let [a, b, c] = shape.storage();
        assert!(weights.is_none_or(|weights| weights.len() >= b.len));
        if alpha != 1.0 {
            return None;
        }
        let mut objects = Objects { library, owned: Vec::new() };
        let axes = if batch == 1 { 2 } else { 3 };
        let b_sizes = [if shared_b { 1 } else { batch }, k, n];
        let a = objects.describe(elements[0], &[batch, m, k][3 - axes..], Some(a))?;
        let c = objects.describe(elements[2], &[batch, m, n][3 - axes..], Some(c))?;
        let stored_b = objects.describe(elements[1], &b_sizes[3 - axes..], Some(b))?;
        let b =
            objects.describe(elements[1], &b_sizes[3 - axes..], weights.is_none().then_some(b))?;
        let attributes = objects.attributes(beta as f32)?;

        // SAFETY: these are the signatures in dnnl.h, and `objects` keeps every handle alive. The
        // reorder only reads `weights`, whose length was checked above.
        unsafe {
            let engine =
                create!(objects, "engine", "dnnl_engine_create", CPU => c_int, 0 => usize)?;
            let stream = create!(objects, "stream", "dnnl_stream_create",
                engine => Handle, IN_ORDER => c_uint)?;
            let plan = create!(objects, "primitive_desc", "dnnl_matmul_primitive_desc_create",
                engine => Handle, a => Handle, b => Handle, null() => *const c_void, c => Handle,
                attributes => Handle)?;
            let primitive = create!(objects, "primitive", "dnnl_primitive_create", plan => Handle)?;
            type Query = unsafe extern "C" fn(Handle, c_int, c_int) -> Handle;
            let b =
                library.function::<Query>("dnnl_primitive_desc_query_md")(plan, QUERY_WEIGHTS, 0);

            let mut memory = |layout: Handle, buffer: Handle| {
                create!(objects, "memory", "dnnl_memory_create",
                    layout => Handle, engine => Handle, buffer => Handle)
            };
            let arguments = [
                Argument(SOURCE, memory(a, null_mut())?),
                Argument(WEIGHTS, memory(b, weights.map_or(null_mut(), |_| ALLOCATE))?),
                Argument(DESTINATION, memory(c, null_mut())?),
            ];
            let execute: Execute = library.function("dnnl_primitive_execute");
            if let Some(weights) = weights {
                let from = memory(stored_b, weights.as_ptr().cast_mut().cast())?;
                let plan = create!(objects, "primitive_desc", "dnnl_reorder_primitive_desc_create",
                    stored_b => Handle, engine => Handle, b => Handle, engine => Handle,
                    null() => *const c_void)?;
                let reorder =
                    create!(objects, "primitive", "dnnl_primitive_create", plan => Handle)?;
                let ends = [Argument(SOURCE, from), Argument(DESTINATION, arguments[1].1)];
                if execute(reorder, stream, 2, ends.as_ptr()) != 0 {
                    return None;
                }
            }
            let (point, owns_b) =
                (library.function("dnnl_memory_set_data_handle"), weights.is_some());
            Some(Self { _objects: objects, stream, primitive, arguments, owns_b, point, execute })
        }
    }

    fn run<T>(&self, Items { a, b, c, .. }: Items<T>) {
        // SAFETY: `Items` vouches for the batch that the memory objects describe.
        unsafe { self.run_on(a.cast(), b.cast(), c.cast()) };
    }

    /// # Safety
    /// The buffers must hold what the memory objects describe, except a B that is oneDNN's own.
    unsafe fn run_on(&self, a: *const c_void, b: *const c_void, c: *mut c_void) {
        let [source, weights, destination] = &self.arguments;
        // SAFETY: the caller's promise.
        let status = unsafe {
            (self.point)(source.1, a);
            (self.point)(destination.1, c);
            if !self.owns_b {
                (self.point)(weights.1, b);
            }
            (self.execute)(self.primitive, self.stream, 3, self.arguments.as_ptr())
        };
        assert_eq!(status, 0, "oneDNN's matmul failed");
    }
}

/// The loaded library.
pub struct OneDnn {
    pub(crate) description: String,
    library: SharedLibrary,
    threads: usize,
}

impl OneDnn {
    pub(crate) fn load(threads: usize) -> Result<Self, String> {
        let library = SharedLibrary::open("onednn", "libdnnl.so.3")?;
        // SAFETY: these are the signatures in omp.h and dnnl.h; the static version structure starts
        // with three integers.
        let [major, minor, patch] = unsafe {
            library.function::<unsafe extern "C" fn(c_int)>("omp_set_num_threads")(int(threads));
            *library.function::<unsafe extern "C" fn() -> *const [c_int; 3]>("dnnl_version")()
        };
        Ok(Self { description: format!("onednn {major}.{minor}.{patch}"), library, threads })
    }

    pub(crate) fn offer<T: Float>(&self, routes: &mut Routes<T>) {
        if T::LETTER == 's'
            && let Some(matmul) = Matmul::new::<f32>(self.library, &routes.shape, [F32; 3], None)
        {
            routes.whole("matmul", move |items| matmul.run(items));
        }
    }

    /// The product with `b` reordered beforehand; the B that the route is later given is ignored.
    /// `None` if oneDNN cannot compute the shape.
    ///
    /// # Panics
    /// If `b` is too short for `shape`.
    pub fn reordered(&self, shape: &Shape, b: &[f32]) -> Option<Route<f32>> {
        let matmul = Matmul::new(self.library, shape, [F32; 3], Some(b))?;
        let mut routes = Routes::new("onednn", *shape, self.threads);
        routes.whole("reordered", move |items| matmul.run(items));
        routes.finish().pop()
    }

    pub(crate) fn int8(&self, shape: &Shape, b: &[i8]) -> Offer<u8, i32> {
        self.narrow(shape, [U8, S8, S32], b)
    }

    pub(crate) fn bf16(&self, shape: &Shape, b: &[bf16]) -> Offer<bf16, f32> {
        self.narrow(shape, [BF16, BF16, F32], b)
    }

    /// `shape` must be one dense item, and `elements` oneDNN's names for `A`, `B` and `C`.
    fn narrow<A, B, C>(&self, shape: &Shape, elements: [c_int; 3], b: &[B]) -> Offer<A, C> {
        let matmul = Matmul::new(self.library, shape, elements, Some(b))
            .ok_or("it has no such matmul on this processor")?;
        // SAFETY: a route passes an A and a C of its shape, and B is oneDNN's own.
        Ok(vec![narrow::Route::new("reordered", shape, move |a: &[A], c: &mut [C]| unsafe {
            matmul.run_on(a.as_ptr().cast(), null(), c.as_mut_ptr().cast());
        })])
    }
}
