//! One record for each family of processors. Speed rests on these numbers; safety never does.

#![allow(dead_code, reason = "a build detects only the processors of its target")]

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Microarchitecture {
    /// And the Zens before it.
    Zen3,
    Zen4,
    Zen5,
    Intel,
    NeoverseN1,
    NeoverseV1,
    NeoverseV2,
    Apple,
    Unknown,
}

/// What `select` and `cut` know of a processor. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Machine {
    pub family: Microarchitecture,
    /// The data caches that one core sees, with its share of an L2 that several have. Detected sizes
    /// replace the family's.
    pub l1: usize,
    pub l2: usize,
    pub l3: usize,
    /// The widest vector that goes through an FMA or a load in one pass. A wider one takes two.
    pub datapath: usize,
    /// Beside its FMAs, a core permutes or blends two vectors of 64 bytes in a cycle.
    pub has_spare_pipes: bool,
    /// One core reads L3 not much faster than memory, and follows many streams from either.
    pub has_slow_l3: bool,
    /// A load that straddles two cache lines takes twice as long to come from L2.
    pub straddles_slowly: bool,
    /// Its prefetcher follows the stride of each load instruction, from L3 too. It does best undisturbed,
    /// on long loops that are hardly unrolled.
    pub follows_strides: bool,
    /// Some cores may be much slower than others.
    pub has_two_kinds_of_core: bool,
}

impl Machine {
    /// Small caches and narrow vectors, which cost little where the real ones are larger.
    pub const UNKNOWN: Self = Self {
        family: Microarchitecture::Unknown,
        l1: 32 << 10,
        l2: 512 << 10,
        l3: 8 << 20,
        datapath: 32,
        has_spare_pipes: false,
        has_slow_l3: false,
        straddles_slowly: false,
        follows_strides: false,
        has_two_kinds_of_core: true,
    };

    pub const ZEN_3: Self = Self {
        family: Microarchitecture::Zen3,
        l3: 32 << 20,
        has_two_kinds_of_core: false,
        ..Self::UNKNOWN
    };

    pub const ZEN_4: Self = Self { family: Microarchitecture::Zen4, l2: 1 << 20, ..Self::ZEN_3 };

    pub const ZEN_5: Self = Self {
        family: Microarchitecture::Zen5,
        l1: 48 << 10,
        datapath: 64,
        has_spare_pipes: true,
        follows_strides: true,
        ..Self::ZEN_4
    };

    pub const INTEL: Self = Self {
        family: Microarchitecture::Intel,
        l2: 1 << 20,
        datapath: 64,
        has_slow_l3: true,
        straddles_slowly: true,
        has_two_kinds_of_core: false,
        ..Self::UNKNOWN
    };

    /// And the Xeons after it.
    pub const SAPPHIRE_RAPIDS: Self =
        Self { l1: 48 << 10, l2: 2 << 20, straddles_slowly: false, ..Self::INTEL };

    /// The Neoverse cores have the caches that AWS lists for Graviton 2, 3 and 4.
    pub const NEOVERSE_N1: Self = Self {
        family: Microarchitecture::NeoverseN1,
        l1: 64 << 10,
        l2: 1 << 20,
        l3: 32 << 20,
        datapath: 16,
        has_two_kinds_of_core: false,
        ..Self::UNKNOWN
    };

    pub const NEOVERSE_V1: Self =
        Self { family: Microarchitecture::NeoverseV1, ..Self::NEOVERSE_N1 };

    pub const NEOVERSE_V2: Self = Self {
        family: Microarchitecture::NeoverseV2,
        l2: 2 << 20,
        l3: 36 << 20,
        ..Self::NEOVERSE_N1
    };

    /// A performance core of the M1, as macOS reports it: four share 12 MiB of L2, and no L3 is listed.
    pub const APPLE: Self = Self {
        family: Microarchitecture::Apple,
        l1: 128 << 10,
        l2: 3 << 20,
        l3: 12 << 20,
        datapath: 16,
        ..Self::UNKNOWN
    };

    /// The same x86 family with two kinds of core. Each reports its own caches, so these are sizes
    /// that both kinds have in the laptops that are built so.
    pub const fn with_two_kinds_of_core(self) -> Self {
        Self { l1: 32 << 10, l2: 1 << 20, l3: 16 << 20, has_two_kinds_of_core: true, ..self }
    }
}
