//! The kernels that the process has generated, and which ones have earned it.
//!
//! A kernel has pages of its own, which are written, made executable, and only then published. They
//! never change again and are never freed, so finding and running one takes no lock, and a `fork`
//! may come at any time.

use core::{
    mem, ptr,
    sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering},
};

use memmap2::MmapMut;

use super::{
    descriptor::{Descriptor, Frame},
    kernel::generate,
};
use crate::machine::Machine;

/// Windows' own convention would have it save vector registers.
pub(super) type Code = unsafe extern "sysv64" fn(&Frame);

const PAGE: usize = 4 << 10;
/// All kernels together take no more memory. Later shapes keep the static ones.
const MOST_BYTES: usize = 4 << 20;
/// So half of the slots stay empty.
const SLOTS: usize = 2 * MOST_BYTES / PAGE;
/// A kernel's pages start with its descriptor, and its code follows on a cache line.
const HEADER: usize = size_of::<Descriptor>().next_multiple_of(64);
/// About what generating and mapping a kernel takes, in cycles. Outside a plan, a shape
/// waits until a kernel would have saved it as much.
const COST: u32 = 100_000;
/// The savings of a kernel that cannot be generated.
const NEVER: u32 = u32::MAX;

static KERNELS: [AtomicPtr<Descriptor>; SLOTS] = [const { AtomicPtr::new(ptr::null_mut()) }; SLOTS];
/// For shapes without a kernel: a part of the hash, and below it the cycles that one would have saved.
/// Threads may lose each other's updates, which only delays a kernel.
static SAVINGS: [AtomicU64; 256] = [const { AtomicU64::new(0) }; 256];
static BYTES_LEFT: AtomicUsize = AtomicUsize::new(MOST_BYTES);
static HAS_STOPPED: AtomicBool = AtomicBool::new(false);

/// No more kernels are generated.
pub(crate) fn stop_generating() {
    HAS_STOPPED.store(true, Ordering::Relaxed);
}

/// The kernel for `descriptor`, if it exists or has now been earned by saving so many `cycles`.
#[inline(never)]
pub(super) fn find(descriptor: &Descriptor, cycles: u32) -> Option<Code> {
    let hash = descriptor.hash();
    for slot in slots(hash) {
        let header = slot.load(Ordering::Acquire);
        // SAFETY: a slot that is not null points to a kernel's pages, which never change.
        unsafe {
            match header.as_ref() {
                Some(found) if found == descriptor => return Some(code_of(header)),
                Some(_) => {}
                None => break,
            }
        }
    }
    if HAS_STOPPED.load(Ordering::Relaxed) {
        return None;
    }
    let (account, tag) = (&SAVINGS[(hash >> 56) as usize], hash >> 24 << 32);
    let held = account.load(Ordering::Relaxed);
    let before = match u32::try_from(held ^ tag) {
        Ok(saved) => saved,
        // Another shape keeps the account until this one has saved twice as much, so that of two that
        // take turns, one gets its kernel and leaves.
        Err(_) if cycles < COST && (cycles / 2 + 1..COST).contains(&(held as u32)) => {
            account.store(held - u64::from(cycles / 2), Ordering::Relaxed);
            return None;
        }
        Err(_) => 0,
    };
    let (code, saved) = match before.saturating_add(cycles) {
        _ if before == NEVER => return None,
        saved @ ..COST => (None, saved),
        _ => add(descriptor, hash).map_or((None, NEVER), |code| (Some(code), 0)),
    };
    account.store(tag | u64::from(saved), Ordering::Relaxed);
    code
}

/// Where a kernel may be, in order. It takes the first that is empty.
fn slots(hash: u64) -> impl Iterator<Item = &'static AtomicPtr<Descriptor>> {
    (0..SLOTS).map(move |probe| &KERNELS[((hash >> 48) as usize + probe) % SLOTS])
}

#[cold]
fn add(descriptor: &Descriptor, hash: u64) -> Option<Code> {
    let machine = Machine::host();
    let bytes = (HEADER + generate(descriptor, &mut [])?).next_multiple_of(PAGE);
    let mut pages = MmapMut::map_anon(bytes).ok()?;
    // For lack of memory the machine may be detected only now, and the code would then be partly for another.
    generate(descriptor, &mut pages[HEADER..]).filter(|_| ptr::eq(machine, Machine::host()))?;
    // SAFETY: the pages are ours, aligned, and longer than a descriptor.
    unsafe { pages.as_mut_ptr().cast::<Descriptor>().write(*descriptor) };
    let take = |left: usize| left.checked_sub(bytes);
    let pages = pages.make_exec().ok();
    let Some(pages) = pages
        .filter(|_| BYTES_LEFT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok())
    else {
        // The system refuses executable memory, or there is enough of it.
        stop_generating();
        return None;
    };
    let ours = pages.as_ptr().cast::<Descriptor>().cast_mut();
    for slot in slots(hash) {
        // SAFETY: ours are a kernel's pages once they are kept, and so are those in a slot.
        unsafe {
            match slot.compare_exchange(ptr::null_mut(), ours, Ordering::AcqRel, Ordering::Acquire)
            {
                Ok(_) => {
                    mem::forget(pages);
                    return Some(code_of(ours));
                }
                // Another thread was faster.
                Err(theirs) if *theirs == *descriptor => {
                    BYTES_LEFT.fetch_add(bytes, Ordering::Relaxed);
                    return Some(code_of(theirs));
                }
                Err(_) => {}
            }
        }
    }
    None
}

/// # Safety
/// `header` must start a kernel's pages.
unsafe fn code_of(header: *const Descriptor) -> Code {
    // SAFETY: a function of this type lies there for as long as the process does.
    unsafe { mem::transmute::<*const Descriptor, Code>(header.byte_add(HEADER)) }
}
