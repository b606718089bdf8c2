//! Buffers on the heap, or hard against pages that fault when touched.

use std::ops::{Deref, DerefMut};

/// Where a buffer lies. Without `mmap`, always on the heap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    /// Of exactly its size, so that a sanitizer sees both ends.
    Heap,
    AfterFence,
    BeforeFence,
}

pub enum Buffer<T> {
    Heap(Box<[T]>),
    #[cfg(unix)]
    Fenced(*mut [T], #[expect(dead_code, reason = "it keeps the memory mapped")] pages::Pages),
}

impl<T: Copy> Buffer<T> {
    pub fn new(values: &[T], placement: Placement) -> Self {
        match placement {
            #[cfg(unix)]
            Placement::AfterFence | Placement::BeforeFence => {
                let pages = pages::Pages::new(size_of_val(values));
                let spare = pages.len() - size_of_val(values);
                let skipped = if placement == Placement::AfterFence { 0 } else { spare };
                let start = pages.start().wrapping_add(skipped).cast::<T>();
                // SAFETY: the pages have room from there. Both their ends are aligned for `T`.
                unsafe { start.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
                Self::Fenced(std::ptr::slice_from_raw_parts_mut(start, values.len()), pages)
            }
            _ => Self::Heap(values.into()),
        }
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Heap(values) => values,
            #[cfg(unix)]
            // SAFETY: `new` wrote the values, into pages that the buffer owns.
            Self::Fenced(values, _) => unsafe { &**values },
        }
    }
}

impl<T> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::Heap(values) => values,
            #[cfg(unix)]
            // SAFETY: `new` wrote the values, into pages that the buffer owns.
            Self::Fenced(values, _) => unsafe { &mut **values },
        }
    }
}

#[cfg(unix)]
pub mod pages {
    use std::{cell::RefCell, io, ptr, rc::Rc};

    /// A multiple of every page size in use.
    const FENCE: usize = 64 << 10;

    /// Address space with a fence at each end.
    struct Mapping {
        base: *mut u8,
        usable: usize,
    }

    impl Mapping {
        fn new(usable: usize) -> Self {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
            let len = usable + 2 * FENCE;
            // SAFETY: a new mapping, at an address of the system's choice, disturbs nothing.
            let base = unsafe { libc::mmap(ptr::null_mut(), len, libc::PROT_NONE, flags, -1, 0) };
            assert_ne!(base, libc::MAP_FAILED, "mmap: {}", io::Error::last_os_error());
            let access = libc::PROT_READ | libc::PROT_WRITE;
            // SAFETY: the range lies inside the new mapping.
            let status = unsafe { libc::mprotect(base.byte_add(FENCE), usable, access) };
            assert_eq!(status, 0, "mprotect: {}", io::Error::last_os_error());
            Self { base: base.cast(), usable }
        }
    }

    impl Drop for Mapping {
        fn drop(&mut self) {
            // SAFETY: the mapping is ours, and nothing refers to it any more.
            unsafe { libc::munmap(self.base.cast(), self.usable + 2 * FENCE) };
        }
    }

    thread_local! {
        /// Mappings of the least size, kept because system calls would dominate small cases.
        static KEPT: RefCell<Vec<Rc<Mapping>>> = const { RefCell::new(Vec::new()) };
    }

    /// Initialised memory between two fences, which costs nothing until it is touched.
    pub struct Pages(Rc<Mapping>);

    impl Pages {
        pub fn new(bytes: usize) -> Self {
            if bytes > FENCE {
                return Self(Rc::new(Mapping::new(bytes.next_multiple_of(FENCE))));
            }
            KEPT.with_borrow_mut(|kept| {
                let unused = kept.iter().position(|mapping| Rc::strong_count(mapping) == 1);
                let index = unused.unwrap_or(kept.len());
                if unused.is_none() {
                    kept.push(Rc::new(Mapping::new(FENCE)));
                }
                Self(Rc::clone(&kept[index]))
            })
        }

        pub fn start(&self) -> *mut u8 {
            self.0.base.wrapping_add(FENCE)
        }

        pub fn len(&self) -> usize {
            self.0.usable
        }
    }
}
