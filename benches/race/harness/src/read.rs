//! Plain reads of a large buffer, as contenders: the speed that a product bound by memory can reach.

use std::cell::RefCell;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};

use crate::{Contender, Workload};

/// A cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([u64; 8]);

/// A buffer whose words are to be combined by exclusive or.
pub struct Reading {
    lines: Vec<Line>,
    expected: u64,
    found: u64,
}

impl Reading {
    /// The name of the contenders.
    pub const NAME: &str = "read";

    /// About `bytes` random bytes.
    pub fn new(bytes: usize) -> RefCell<Self> {
        let mut rng = fastrand::Rng::with_seed(1);
        let line = |_| Line(std::array::from_fn(|_| rng.u64(..)));
        let lines: Vec<Line> = (0..bytes / size_of::<Line>()).map(line).collect();
        RefCell::new(Self { expected: combine(&lines), lines, found: 0 })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.lines[..])
    }

    /// Each of `threads` threads reads its share in one stream, or in several side by side.
    pub fn contenders(reading: &RefCell<Self>, threads: usize) -> Vec<Contender<'_>> {
        let ways: [(&str, Read); 4] = [
            ("1 stream", read::<1>),
            ("2 streams", read::<2>),
            ("4 streams", read::<4>),
            ("8 streams", read::<8>),
        ];
        let contender = |(way, read)| {
            let contender = Contender::new(Self::NAME, reading, move |reading| {
                reading.found = read_on_threads(&reading.lines, read, threads);
                Ok::<_, Infallible>(())
            });
            contender.way(way)
        };
        ways.map(contender).into()
    }
}

impl Workload for Reading {
    fn reset(&mut self) {
        self.found = !self.expected;
    }

    fn check(&self) -> Result<()> {
        ensure!(self.found == self.expected, "it did not read every word once");
        Ok(())
    }
}

type Read = fn(&[Line]) -> u64;

fn read_on_threads(lines: &[Line], read: Read, threads: usize) -> u64 {
    let total = AtomicU64::new(0);
    let add = |share| _ = total.fetch_xor(read(share), Ordering::Relaxed);
    let mut shares = lines.chunks(lines.len().div_ceil(threads));
    // The caller takes a share itself, so it does not idle while the pool wakes.
    let own = shares.next().unwrap_or_default();
    rayon::in_place_scope(|scope| {
        shares.for_each(|share| scope.spawn(move |_| add(share)));
        add(own);
    });
    total.into_inner()
}

/// Reads with the processor's widest vectors.
fn read<const STREAMS: usize>(lines: &[Line]) -> u64 {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f")]
        fn avx512<const STREAMS: usize>(lines: &[Line]) -> u64 {
            in_streams::<STREAMS>(lines)
        }
        #[target_feature(enable = "avx2")]
        fn avx2<const STREAMS: usize>(lines: &[Line]) -> u64 {
            in_streams::<STREAMS>(lines)
        }
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: the feature was just detected.
            return unsafe { avx512::<STREAMS>(lines) };
        }
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the feature was just detected.
            return unsafe { avx2::<STREAMS>(lines) };
        }
    }
    in_streams::<STREAMS>(lines)
}

#[inline(always)]
fn in_streams<const STREAMS: usize>(lines: &[Line]) -> u64 {
    let len = lines.len() / STREAMS;
    let streams: [&[Line]; STREAMS] = std::array::from_fn(|stream| &lines[stream * len..][..len]);
    let mut total = Line([0; 8]);
    for index in 0..len {
        for stream in streams {
            total.0.iter_mut().zip(stream[index].0).for_each(|(total, word)| *total ^= word);
        }
        // Keeps a line in one vector: the compiler would otherwise gather words from many lines.
        std::hint::black_box(());
    }
    combine(&[std::hint::black_box(total)]) ^ combine(&lines[STREAMS * len..])
}

fn combine(lines: &[Line]) -> u64 {
    lines.iter().flat_map(|line| line.0).fold(0, |total, word| total ^ word)
}
