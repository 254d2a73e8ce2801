//! Collections whose length counts their vacant slots too, and so only follows their peak.

use heaplens::check;
use heaplens_tests::isolated;
use slab::Slab;

use super::holders::assert_one_leak;
use super::*;

/// Inserts in each iteration, and cleans up at random.
fn sweeping<S>(mut slots: S, seed: u64, insert: fn(&mut S, usize), sweep: fn(&mut S)) -> Report {
    let mut state = seed;
    Check::new().max_iterations(100_000).run(counting(|id| {
        insert(&mut slots, id);
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        if (state >> 33).is_multiple_of(700) {
            sweep(&mut slots);
        }
    }))
}

fn is_missed(id: usize) -> bool {
    id.is_multiple_of(500)
}

#[test]
fn a_leak_among_vacant_slots_is_found_though_its_elements_change() {
    isolated(|| {
        let mut slab: Slab<_> = (0..10_000).map(|key| (key, (0, 0))).collect();
        slab.retain(|_, _| false);
        let retry = |slab: &mut Slab<(u32, u32)>| {
            slab.retain(|_, (id, tries)| {
                *tries += 1;
                is_missed(*id as usize)
            });
        };
        let report = sweeping(slab, 1, |slab, id| _ = slab.insert((id as u32, 0)), retry);
        assert_one_leak(&report, 16.0 / 500.0, &["local `slots`"]);
    });
}

#[test]
fn each_way_to_mark_a_slot_is_known() {
    isolated(|| {
        let with_unions = sweeping(
            slotmap::SlotMap::new(),
            2,
            |map, id| _ = map.insert(id),
            |map| map.retain(|_, id| is_missed(*id)),
        );
        assert_one_leak(&with_unions, 16.0 / 500.0, &[]);
        let with_generations = sweeping(
            generational_arena::Arena::with_capacity(10_000),
            3,
            |arena, id| _ = arena.insert(id),
            |arena| arena.retain(|_, id| is_missed(*id)),
        );
        assert_one_leak(&with_generations, 24.0 / 500.0, &[]);
        let insert = |(slots, vacant): &mut (Vec<_>, Vec<usize>), id| match vacant.pop() {
            Some(at) => slots[at] = Some(id),
            None => slots.push(Some(id)),
        };
        let with_options = sweeping(Default::default(), 4, insert, |(slots, vacant)| {
            for (at, slot) in slots.iter_mut().enumerate() {
                vacant.extend(slot.take_if(|id| !is_missed(*id)).map(|_| at));
            }
        });
        assert_one_leak(&with_options, 16.0 / 500.0, &[]);
    });
}

#[test]
fn a_peak_that_rises_by_chance_is_no_leak() {
    isolated(|| {
        for seed in 0..heaplens_tests::repetitions(2, 60) as u64 {
            let insert = |slab: &mut Slab<usize>, id| _ = slab.insert(id);
            sweeping(Slab::new(), seed, insert, |slab| slab.retain(|_, _| false)).assert_no_leak();
        }
    });
}

#[test]
fn a_table_of_options_leaks_only_if_its_slots_become_more() {
    isolated(|| {
        let mut table = vec![None; 3_000];
        check(counting(|id| table[id % 3_000] = Some(id))).assert_no_leak();

        let mut never_reused = Vec::new();
        let report = long().run(counting(|id| {
            never_reused.push(Some(id));
            if id % 97 == 0 {
                never_reused[id - 97..].fill(None);
            }
        }));
        assert_one_leak(&report, 16.0, &[]);
    });
}

#[test]
fn a_variant_that_is_only_named_like_a_vacant_one_is_an_element() {
    #[derive(Clone, Copy)]
    #[expect(dead_code)]
    enum Plan {
        Free { quota: u64 },
        Paid(u64),
    }
    isolated(|| {
        let insert = |users: &mut Vec<_>, id| users.push((id, Plan::Free { quota: 5 }));
        let users = Vec::with_capacity(20_000);
        let report = sweeping(users, 5, insert, |users| {
            users.retain(|user| is_missed(user.0))
        });
        assert_one_leak(&report, 24.0 / 500.0, &[]);

        let (mut plans, mut recent) = (
            vec![Plan::Free { quota: 5 }; 30_000],
            Vec::with_capacity(99),
        );
        let upgrading = long().run(counting(|id| {
            plans[id] = Plan::Paid(id as u64);
            recent.truncate(id % 99);
            recent.push(block(8));
        }));
        upgrading.assert_no_leak();
    });
}
