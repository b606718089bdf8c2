//! Asks an x86-64 processor for its family and its caches.

use raw_cpuid::{CacheType, CpuId, cpuid};

use super::{Machine, caches::Cache, records::Microarchitecture};

#[cold]
pub(super) fn machine() -> Machine {
    let cpuid = CpuId::new();
    let vendor = cpuid.get_vendor_info();
    let model = cpuid.get_feature_info().map(|info| (info.family_id(), info.model_id()));
    let family = of_family(vendor.as_ref().map(|vendor| vendor.as_str()), model);
    let caches = cpuid.get_cache_parameters().into_iter().flatten();
    let caches =
        caches.filter(|cache| matches!(cache.cache_type(), CacheType::Data | CacheType::Unified));
    let sizes = caches.map(|cache| {
        let line = cache.physical_line_partitions() * cache.coherency_line_size();
        (cache.level(), line * cache.associativity() * cache.sets())
    });
    describe(family, has_two_kinds_of_core(), sizes)
}

/// By Intel's flag "hybrid", or AMD's "heterogeneous cores".
fn has_two_kinds_of_core() -> bool {
    const AMD_TOPOLOGY: u32 = 0x8000_0026;
    (cpuid!(0).eax >= 7 && cpuid!(7, 0).edx & 1 << 15 != 0)
        || (cpuid!(0x8000_0000_u32).eax >= AMD_TOPOLOGY
            && cpuid!(AMD_TOPOLOGY, 0).eax & 1 << 30 != 0)
}

/// From a `family`'s record, and the level and the bytes of each cache of the core that was asked.
fn describe(
    family: Machine,
    has_two_kinds_of_core: bool,
    caches: impl IntoIterator<Item = (u8, usize)>,
) -> Machine {
    if has_two_kinds_of_core {
        return family.with_two_kinds_of_core();
    }
    let caches = caches.into_iter().map(|(level, bytes)| Cache { level, bytes, cores: 1 });
    let mut machine = family.with_caches(caches);
    if !matches!(family.family, Microarchitecture::Intel | Microarchitecture::Unknown) {
        // A stacked cache may lie on only one of the dies.
        machine.l3 = machine.l3.min(family.l3);
    }
    machine
}

fn of_family(vendor: Option<&str>, model: Option<(u8, u8)>) -> Machine {
    match (vendor, model) {
        (Some("GenuineIntel"), Some((6, 0x8F | 0xCF | 0xAD | 0xAE))) => Machine::SAPPHIRE_RAPIDS,
        (Some("GenuineIntel"), _) => Machine::INTEL,
        (Some("AuthenticAMD"), Some((0x1A.., _))) => Machine::ZEN_5,
        (Some("AuthenticAMD"), Some((0x19, 0x10..=0x1F | 0x60..))) => Machine::ZEN_4,
        (Some("AuthenticAMD"), Some((0x17.., _))) => Machine::ZEN_3,
        _ => Machine::UNKNOWN,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_model_gets_the_record_of_its_family() {
        let amd = |family, model| of_family(Some("AuthenticAMD"), Some((family, model)));
        assert_eq!([amd(0x17, 0x31), amd(0x19, 0x01), amd(0x19, 0x21)], [Machine::ZEN_3; 3]);
        assert_eq!([amd(0x19, 0x11), amd(0x19, 0x61), amd(0x19, 0xA0)], [Machine::ZEN_4; 3]);
        assert_eq!([amd(0x1A, 0x02), amd(0x1B, 0x00)], [Machine::ZEN_5; 2]);
        let intel = |model| of_family(Some("GenuineIntel"), Some((6, model)));
        assert_eq!([intel(0x55), intel(0x6A)], [Machine::INTEL; 2]);
        assert_eq!([intel(0x8F), intel(0xCF)], [Machine::SAPPHIRE_RAPIDS; 2]);
        assert_eq!([amd(0x15, 0x02), of_family(None, None)], [Machine::UNKNOWN; 2]);
    }

    #[test]
    fn every_core_of_a_processor_gives_the_same_description() {
        let [performance, efficiency] =
            [[48 << 10, 2 << 20, 36 << 20], [32 << 10, 4 << 20, 36 << 20]]
                .map(|sizes| describe(Machine::INTEL, true, (1..).zip(sizes)));
        assert_eq!(performance, efficiency);
        let [stacked, plain] =
            [96 << 20, 32 << 20].map(|l3| describe(Machine::ZEN_4, false, [(3, l3)]));
        assert_eq!(stacked, plain);
    }
}
