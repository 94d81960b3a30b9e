//! loom explores the real FIFO, link and session code under the C11 memory model.
//!
//! Every barrier in that code is then weakened in turn, and some model must fail each time.

#![cfg(target_arch = "x86_64")]

mod futex;
mod memory;
mod publication;
mod reset;
mod wake;

use std::panic::catch_unwind;
use std::sync::atomic::Ordering::AcqRel;

use memory::{Site, WEAKENED};

const MODELS: [fn(); 17] = [
    publication::a_slot_is_neither_read_nor_reused_early,
    publication::a_links_frame_comes_before_its_stamp,
    publication::a_fresh_header_comes_before_its_hello,
    publication::the_last_frame_comes_before_the_close,
    publication::a_pull_after_revocation_is_void,
    wake::a_sleeper_sees_the_frame_or_is_rung,
    wake::a_sender_sees_the_room_or_is_rung,
    wake::a_sleeper_sees_a_corked_burst_or_is_rung,
    wake::after_polling_the_timer_finds_what_no_ring_announced,
    futex::a_sleeper_sees_the_frame_or_its_word_changes,
    futex::after_futex_waits_a_sleeper_sees_the_frame_or_its_socket_is_rung,
    futex::the_one_ring_for_room_goes_where_its_sleeper_is,
    futex::a_sleeper_sees_the_close_or_its_word_changes,
    reset::a_ring_comes_after_the_hello_that_it_announces,
    reset::a_payload_that_a_loader_wiped_is_not_delivered,
    reset::the_last_frame_comes_before_the_farewell,
    reset::no_message_crosses_a_reset,
];

/// In these files a full barrier also orders what C11 knows nothing of: DMA, a doorbell's register,
/// a user's non-temporal stores. A model can tell it from no barrier, but not from a weaker one.
const BEYOND_THE_MODEL: [&str; 2] = ["core/src/link/session.rs", "core/src/link/send.rs"];

fn explore(model: fn()) {
    let mut builder = loom::model::Builder::new();
    (builder.max_branches, builder.preemption_bound) = (10_000, Some(4));
    builder.check(model);
}

/// Every line of the FIFO and the link that issues a barrier, with its text.
fn barriers() -> Vec<(Site, String)> {
    let (root, mut found) = (concat!(env!("CARGO_MANIFEST_DIR"), "/.."), Vec::new());
    for folder in ["core/src/fifo", "core/src/link"] {
        for entry in std::fs::read_dir(format!("{root}/{folder}")).unwrap().map(Result::unwrap) {
            let file = format!("{folder}/{}", entry.file_name().display());
            let text = std::fs::read_to_string(entry.path()).unwrap();
            let lines = (1..).zip(text.lines()).filter(|(_, text)| text.contains(".barrier("));
            found
                .extend(lines.map(|(line, text)| (Site { file: file.clone(), line }, text.into())));
        }
    }
    found
}

#[test]
fn publication_wake_up_reset_and_revocation_hold() {
    MODELS.into_iter().for_each(explore);
}

#[test]
fn weakening_any_barrier_makes_a_model_fail() {
    let mut barriers = barriers();
    assert!(barriers.len() > 10, "the barriers have moved");
    barriers.retain(|(site, text)| {
        let has_weaker = text.contains("Full") && !BEYOND_THE_MODEL.contains(&&*site.file);
        WEAKENED.set(Some((site.clone(), has_weaker.then_some(AcqRel))));
        MODELS.into_iter().all(|model| catch_unwind(|| explore(model)).is_ok())
    });
    assert!(barriers.is_empty(), "no model needs these: {barriers:#?}");
}
