use jiff::{SignedDuration, Timestamp};
use pqntor_directory::{Flags, NetDir};
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::fixtures::{Network, directory, directory_on_day, directory_with, guards, id, settings};
use crate::guards::{Confirmed, SAMPLE_SIZE, Sample, Selection};
use crate::{Rules, Settings};

fn update(sample: &mut Sample, directory: &NetDir) {
    sample.update(directory, &Rules::default(), &mut StdRng::seed_from_u64(1));
}

fn day(number: i64) -> Timestamp {
    directory_on_day(number, "m").lifetime().valid_after
}

/// Whether the guard `g`, drawn on day 0, is still the same entry after these consensuses.
fn survives(mut sample: Sample, history: &[(i64, &str)]) -> bool {
    update(&mut sample, &directory("g"));
    sample.sampled[0].added = day(0);
    history.iter().for_each(|(day, names)| update(&mut sample, &directory_on_day(*day, names)));
    sample.sampled.iter().any(|guard| guard.added == day(0))
}

#[test]
fn twenty_guards_are_drawn_once_with_blurred_dates() {
    let (mut sample, directory) = (Sample::default(), directory(&(guards(100) + " m e")));
    update(&mut sample, &directory);
    assert_eq!(sample.sampled.len(), SAMPLE_SIZE);
    assert!(sample.sampled.iter().all(|guard| guard.id.0[0] == b'g'));
    let oldest = sample.sampled.iter().map(|guard| day(0).duration_since(guard.added)).max();
    assert!(
        (SignedDuration::from_hours(6 * 24)..SignedDuration::from_hours(12 * 24))
            .contains(&oldest.unwrap())
    );

    let before = sample.clone();
    update(&mut sample, &directory);
    assert_eq!(sample, before);
}

#[test]
fn a_guard_lasts_120_days_and_60_from_its_first_use() {
    assert!(survives(Sample::default(), &[(119, "g")]));
    assert!(!survives(Sample::default(), &[(120, "g")]));
    let used =
        Sample { confirmed: vec![Confirmed { id: id("g"), since: day(100) }], sampled: vec![] };
    assert!(survives(used.clone(), &[(159, "g")]));
    assert!(!survives(used, &[(160, "g")]));
}

#[test]
fn a_guard_is_forgotten_after_20_days_unlisted_at_a_stretch() {
    assert!(survives(Sample::default(), &[(1, "m"), (20, "m")]));
    assert!(!survives(Sample::default(), &[(1, "m"), (20, "m"), (21, "m")]));
    assert!(survives(Sample::default(), &[(1, "m"), (20, "g"), (21, "m")]));
}

#[test]
fn a_relay_that_loses_the_guard_flag_counts_as_unlisted() {
    let mut sample = Sample::default();
    update(&mut sample, &directory("g"));
    update(&mut sample, &directory_with("g", |relay| relay.flags = Flags::RUNNING));
    assert_eq!(sample.sampled[0].unlisted_since, Some(day(0)));
}

#[test]
fn a_cache_that_hides_each_sample_in_turn_gets_no_further_than_sixty_guards() {
    let mut sample = Sample::default();
    let mut drawn_from = |day: i64| {
        let names: Vec<_> = (0..20).map(|n| format!("g{day}x{n}")).collect();
        update(&mut sample, &directory_on_day(day, &names.join(" ")));
        names.iter().filter(|name| sample.ranked().any(|it| it == id(name))).count()
    };
    assert_eq!([0, 1, 2, 3, 20, 21].map(&mut drawn_from), [20, 20, 20, 0, 0, 20]);
}

#[test]
fn guards_that_the_user_excludes_make_room_and_the_used_one_goes_last() {
    let confirmed = vec![Confirmed { id: id("g1"), since: day(0) }];
    let (mut sample, directory) = (Sample { confirmed, sampled: vec![] }, directory(&guards(200)));
    let mut excluded = String::new();
    for _ in 0..5 {
        let rules = Rules { excluded: excluded.parse().ok(), ..Rules::default() };
        sample.update(&directory, &rules, &mut StdRng::seed_from_u64(1));
        let allowed: Vec<_> = sample
            .ranked()
            .map(|id| format!("${id},"))
            .filter(|it| !excluded.contains(it))
            .collect();
        assert_eq!(allowed.len(), SAMPLE_SIZE);
        excluded.extend(allowed);
    }
    assert_eq!((sample.sampled.len(), sample.ranked().next()), (60, Some(id("g1"))));
}

#[test]
fn a_format_1_list_keeps_its_order_with_and_without_entry_nodes() {
    let confirmed = ["g7", "g3", "g9"].map(|name| Confirmed { id: id(name), since: day(-5) });
    for (entries, expected) in
        [(None, &["g7", "g3", "g9"]), (Some("g1,g9,g3"), &["g3", "g9", "g1"])]
    {
        let rules = Rules { entries: entries.map(|it| it.parse().unwrap()), ..Rules::default() };
        let stored = Sample { confirmed: confirmed.to_vec(), sampled: Vec::new() };
        let mut network = Network::without_directory(Settings { rules, ..settings() }, stored, 1);
        network.publish(directory(&(guards(30) + " e")));
        assert_eq!(network.guards(), expected);
    }
}

#[test]
fn a_spell_of_entry_nodes_leaves_the_usual_guards_as_they_were() {
    let (mut network, primary) = super::settled_client();
    let saves = network.saved.len();
    let rules = Rules { entries: Some("m1".parse().unwrap()), ..Rules::default() };
    network.decide(|pool| pool.set_settings(Settings { rules, ..settings() }));
    assert_eq!(network.fetch_path("first")[0], "m1");

    network.decide(|pool| pool.set_settings(settings()));
    assert_eq!(network.fetch_path("first")[0], primary[0]);
    let selections: Vec<_> = network.saved[saves..].iter().map(|(it, _)| *it).collect();
    assert_eq!(selections, [Selection::EntryNodes; 2]);
}

#[test]
fn a_restarted_client_has_the_same_guards() {
    let (mut network, primary) = super::settled_client();
    let mut restarted = Network::without_directory(settings(), network.saved.pop().unwrap().1, 2);
    assert!(restarted.guards().is_empty());
    restarted.publish(directory(&(guards(30) + " m1 m2 e1 e2")));
    restarted.fetch("first").unwrap();
    assert_eq!(restarted.guards(), primary);
    assert!(restarted.saved.is_empty());
}
