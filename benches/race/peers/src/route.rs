//! One way for one peer to compute a batch, and the loops that peers without a batch call share.

use std::sync::Arc;

use crate::Shape;

/// A prepared call of a peer.
pub struct Route<T> {
    /// The library's name.
    pub peer: &'static str,
    /// How the library is called.
    pub way: String,
    lens: [usize; 3],
    strides: [usize; 3],
    batch: usize,
    call: Box<dyn FnMut(Items<T>)>,
}

impl<T> Route<T> {
    /// Computes the batch.
    ///
    /// # Panics
    /// If a buffer is too short for the shape that this route was made for.
    pub fn run(&mut self, a: &[T], b: &[T], c: &mut [T]) {
        assert!(a.len() >= self.lens[0] && b.len() >= self.lens[1] && c.len() >= self.lens[2]);
        (self.call)(Items {
            a: a.as_ptr(),
            b: b.as_ptr(),
            c: c.as_mut_ptr(),
            strides: self.strides,
            count: self.batch,
        });
    }
}

/// Consecutive items of a batch.
///
/// Only [`Route::run`] makes one, from buffers whose lengths it has checked. So an adapter that is
/// handed one may read `count` items of the route's shape at `a` and `b`, and write them at `c`.
pub(crate) struct Items<T> {
    pub a: *const T,
    pub b: *const T,
    pub c: *mut T,
    pub count: usize,
    strides: [usize; 3],
}

// SAFETY: it stands for two shared slices and an exclusive one, and cannot be copied.
unsafe impl<T: Send + Sync> Send for Items<T> {}

impl<T> Items<T> {
    /// The first elements of A, B and C of item `index`.
    #[inline(always)]
    pub fn at(&self, index: usize) -> (*const T, *const T, *mut T) {
        (
            self.a.wrapping_add(index * self.strides[0]),
            self.b.wrapping_add(index * self.strides[1]),
            self.c.wrapping_add(index * self.strides[2]),
        )
    }

    #[inline(always)]
    pub fn for_each(self, mut product: impl FnMut(*const T, *const T, *mut T)) {
        for index in 0..self.count {
            let (a, b, c) = self.at(index);
            product(a, b, c);
        }
    }

    /// Takes the last `count` items away.
    fn split_off(&mut self, count: usize) -> Self {
        self.count -= count;
        let (a, b, c) = self.at(self.count);
        Self { a, b, c, count, strides: self.strides }
    }
}

/// Collects one peer's routes to one shape.
pub(crate) struct Routes<T> {
    pub shape: Shape,
    pub threads: usize,
    peer: &'static str,
    routes: Vec<Route<T>>,
}

impl<T: Send + Sync + 'static> Routes<T> {
    pub fn new(peer: &'static str, shape: Shape, threads: usize) -> Self {
        Self { shape, threads, peer, routes: Vec::new() }
    }

    /// Offers a call that takes the whole batch and does any threading itself.
    pub fn whole(&mut self, way: &str, call: impl FnMut(Items<T>) + 'static) {
        let storage = self.shape.storage();
        self.routes.push(Route {
            peer: self.peer,
            way: way.to_owned(),
            lens: storage.map(|operand| operand.len),
            strides: storage.map(|operand| operand.batch_stride),
            batch: self.shape.batch,
            call: Box::new(call),
        });
    }

    /// Offers a single-threaded call as it is, and with the items shared among rayon's threads.
    pub fn serial(&mut self, way: &str, call: impl Fn(Items<T>) + Send + Sync + 'static) {
        let call = Arc::new(call);
        let serial = Arc::clone(&call);
        self.whole(way, move |items| serial(items));
        self.on_rayon(way, move |items| call(items));
    }

    /// Offers only the second of those two, if there are threads and items to share.
    pub fn on_rayon(&mut self, way: &str, call: impl Fn(Items<T>) + Sync + 'static) {
        let parts = self.threads.min(self.shape.batch);
        if parts > 1 {
            // The caller takes a part itself, so it does not idle while the pool wakes.
            self.whole(&format!("{way}, rayon"), move |mut items| {
                let call = &call;
                rayon::in_place_scope(|scope| {
                    for parts_left in (2..=parts).rev() {
                        let part = items.split_off(items.count / parts_left);
                        scope.spawn(move |_| call(part));
                    }
                    call(items);
                });
            });
        }
    }

    /// Offers a loop whose every product may use the number of threads that `call` is given: one,
    /// as in [`Self::serial`], and all of them.
    pub fn threaded_loop(&mut self, call: impl Fn(Items<T>, usize) + Copy + Send + Sync + 'static) {
        self.serial("loop", move |items| call(items, 1));
        let threads = self.threads;
        if threads > 1 {
            self.whole("loop, own threads", move |items| call(items, threads));
        }
    }

    pub fn finish(self) -> Vec<Route<T>> {
        self.routes
    }
}
