//! Asks an x86-64 processor for its family and its caches.

use raw_cpuid::{CacheType, CpuId};

use super::Tuning;

#[cold]
pub(super) fn tuning() -> Tuning {
    let cpuid = CpuId::new();
    let vendor = cpuid.get_vendor_info();
    let model = cpuid.get_feature_info().map(|info| (info.family_id(), info.model_id()));
    let mut tuning = of_family(vendor.as_ref().map(|vendor| vendor.as_str()), model);
    for cache in cpuid.get_cache_parameters().into_iter().flatten() {
        if matches!(cache.cache_type(), CacheType::Data | CacheType::Unified) {
            let line = cache.physical_line_partitions() * cache.coherency_line_size();
            set_cache(&mut tuning, cache.level(), line * cache.associativity() * cache.sets());
        }
    }
    tuning
}

fn of_family(vendor: Option<&str>, model: Option<(u8, u8)>) -> Tuning {
    match (vendor, model) {
        (Some("GenuineIntel"), _) => Tuning::INTEL,
        (Some("AuthenticAMD"), Some((0x1A.., _))) => Tuning::ZEN_5,
        (Some("AuthenticAMD"), Some((0x19, 0x10..=0x1F | 0x60..))) => Tuning::ZEN_4,
        (Some("AuthenticAMD"), Some((0x17.., _))) => Tuning::ZEN_3,
        _ => Tuning::UNKNOWN,
    }
}

/// A hypervisor may report anything, so a size that no processor has is ignored.
fn set_cache(tuning: &mut Tuning, level: u8, bytes: usize) {
    let (size, plausible) = match level {
        1 => (&mut tuning.l1, 16 << 10..=128 << 10),
        2 => (&mut tuning.l2, 128 << 10..=4 << 20),
        3 => (&mut tuning.l3, 1 << 20..=1 << 30),
        _ => return,
    };
    if plausible.contains(&bytes) {
        *size = bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_model_gets_the_record_of_its_family() {
        let amd = |family, model| of_family(Some("AuthenticAMD"), Some((family, model)));
        assert_eq!([amd(0x17, 0x31), amd(0x19, 0x01), amd(0x19, 0x21)], [Tuning::ZEN_3; 3]);
        assert_eq!([amd(0x19, 0x11), amd(0x19, 0x61), amd(0x19, 0xA0)], [Tuning::ZEN_4; 3]);
        assert_eq!([amd(0x1A, 0x02), amd(0x1B, 0x00)], [Tuning::ZEN_5; 2]);
        assert_eq!(of_family(Some("GenuineIntel"), Some((6, 0x8F))), Tuning::INTEL);
        assert_eq!([amd(0x15, 0x02), of_family(None, None)], [Tuning::UNKNOWN; 2]);
    }

    #[test]
    fn only_a_plausible_cache_replaces_the_familys() {
        let mut tuning = Tuning::UNKNOWN;
        for (level, bytes) in [(1, 64), (2, 2 << 20), (3, usize::MAX), (4, 128 << 20)] {
            set_cache(&mut tuning, level, bytes);
        }
        assert_eq!(tuning, Tuning { l2: 2 << 20, ..Tuning::UNKNOWN });
    }
}
