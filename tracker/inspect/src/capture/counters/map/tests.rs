use super::*;

const MAPS: &str = "\
555500000000-555500001000 r--p 00000000 fe:00 12   /srv/my app
555500001000-555500002000 r-xp 00001000 fe:00 12   /srv/my app
555500002000-555500003000 rw-p 00002000 fe:00 12   /srv/my app
555500003000-555500004000 rw-p 00000000 00:00 0 
555600000000-555600021000 rw-p 00000000 00:00 0    [heap]
7f0000000000-7f0000021000 rw-p 00000000 00:00 0 
7f0000021000-7f0004000000 ---p 00000000 00:00 0 
7f0004000000-7f0004100000 rw-p 00000000 00:00 0 
7f0004100000-7f0004101000 ---p 00000000 00:00 0 
7f0004101000-7f0004301000 rw-p 00000000 00:00 0 
7f0004301000-7f0004304000 r--p 00000000 fe:00 12   /srv/my app
7ffc00000000-7ffc00021000 rw-p 00000000 00:00 0    [stack]
ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0    [vsyscall]
";

#[test]
#[cfg(target_pointer_width = "64")]
fn regions_are_told_apart_by_their_shape() {
    let mappings = maps::parse(MAPS.as_bytes(), 100).unwrap();
    let regions = AddressMap {
        mappings,
        channels: Vec::new(),
        count: 0,
    }
    .regions(None);
    let kinds = regions
        .iter()
        .map(|region| region.kind.name())
        .collect::<Vec<_>>()
        .join(" ");
    assert_eq!(
        kinds,
        "code code code code heap heap heap anonymous stack stack file stack"
    );
    assert_eq!(regions[3].name.as_deref(), Some("/srv/my app"));
    assert_eq!(regions[0].resident, None);
}

#[test]
fn a_region_that_is_partly_ours_is_split() {
    let mappings = maps::parse(&b"1000-9000 rw-p 0 00:00 0"[..], 1).unwrap();
    let mut region = kinds::classify(&mappings).remove(0);
    region.resident = Some(0);
    let cuts = [
        (0..0x2000, RegionKind::Own),
        (0x4000..0x5000, RegionKind::Heap),
    ];
    let mut pieces = Vec::new();
    split(region, cuts.iter(), &mut pieces);
    let pieces: Vec<_> = pieces
        .iter()
        .map(|piece| (piece.start >> 12, piece.end >> 12, piece.kind.name()))
        .collect();
    let expected = [
        (1, 2, "heaplens"),
        (2, 4, "anonymous"),
        (4, 5, "heap"),
        (5, 9, "anonymous"),
    ];
    assert_eq!(pieces, expected);
}
