//! Memory that calls keep for later ones, on whichever thread.
//!
//! Thread-local storage would leak it: a thread whose first call comes from the destructor of a
//! POSIX key is past the point at which Rust's own destructors run.

use alloc::boxed::Box;
use core::cell::Cell;
use std::{
    sync::{Mutex, MutexGuard},
    thread::LocalKey,
};

/// A caller beyond this many at once keeps nothing. Slots that were never used take no memory.
const SLOTS: usize = 512;

/// A slot, for as long as its borrower needs it. It is empty at first.
pub(crate) type Loan<T> = MutexGuard<'static, Option<Box<[T]>>>;

#[repr(align(128))]
struct Slot<T>(Mutex<Option<Box<[T]>>>);

/// Only as many slots are ever filled as there have been borrowers at once.
pub(crate) struct Shelf<T>([Slot<T>; SLOTS]);

impl<T> Shelf<T> {
    pub const fn new() -> Self {
        Self([const { Slot(Mutex::new(None)) }; SLOTS])
    }

    /// The slot that this thread had `last`, which is still in its caches, or else the first that is
    /// free. It never waits, so a slot that a `fork` caught on loan is merely lost to the child.
    pub fn borrow(&'static self, last: &'static LocalKey<Cell<usize>>) -> Option<Loan<T>> {
        [last.get()].into_iter().chain(0..SLOTS).find_map(|index| {
            let loan = self.0[index].0.try_lock().ok()?;
            last.set(index);
            Some(loan)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_borrower_gets_its_last_slot_or_the_first_free_one() {
        static SHELF: Shelf<u8> = Shelf::new();
        std::thread_local!(static LAST: Cell<usize> = const { Cell::new(0) });
        let (mut first, mut second) = (SHELF.borrow(&LAST).unwrap(), SHELF.borrow(&LAST).unwrap());
        (*first, *second) = (Some([1].into()), Some([2].into()));
        drop((first, second));
        let held = || SHELF.borrow(&LAST).unwrap().clone();
        assert_eq!(held(), Some([2].into()));
        assert_eq!(std::thread::spawn(held).join().unwrap(), Some([1].into()));

        let all: alloc::vec::Vec<_> = core::iter::from_fn(|| SHELF.borrow(&LAST)).collect();
        assert_eq!(all.len(), SLOTS);
    }
}
