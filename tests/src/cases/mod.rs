//! The conformance suite.

mod active;
mod ahead;
mod atomics;
mod channels;
mod completions;
mod endings;
mod flow;
mod loans;
mod matching;
mod messages;
mod order;
mod probing;
mod rma;
mod segments;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;

use crate::node::Node;

/// One case: what every rank does, and what it needs.
pub struct Case {
    /// Its name.
    pub name: &'static str,
    /// How many ranks take part.
    pub ranks: usize,
    /// How much room the ranks have for unexpected messages.
    pub store: Store,
    run: for<'a> fn(&'a mut Node) -> Pin<Box<dyn Future<Output = ()> + 'a>>,
}

/// How much room a case's ranks have for unexpected messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    /// Enough for all that the case sends unasked.
    Ample,
    /// A few small messages for each peer, and a reserve that a flood soon uses up.
    Small,
    /// Anything, down to the least that the format allows.
    Any,
}

impl Case {
    /// Runs one rank to its end.
    pub async fn run(&self, node: &mut Node) {
        (self.run)(node).await;
        node.leave().await;
    }
}

/// Runs every case, or those with `TRANSOM_CASE` in their names, and then names all that failed.
pub fn for_each(run: impl Fn(&Case)) {
    let wanted = std::env::var("TRANSOM_CASE").unwrap_or_default();
    let cases: Vec<_> = CASES.iter().filter(|case| case.name.contains(&wanted)).collect();
    assert!(!cases.is_empty(), "no case has {wanted:?} in its name");
    let fails = |case: &&Case| catch_unwind(AssertUnwindSafe(|| run(case))).is_err();
    let failed: Vec<_> = cases.into_iter().filter(fails).map(|case| case.name).collect();
    assert!(failed.is_empty(), "these cases failed: {failed:#?}");
}

macro_rules! cases {
    ($($module:ident::$name:ident: $ranks:literal, $store:ident;)*) => {
        /// Every case.
        pub const CASES: &[Case] = &[$(Case {
            name: stringify!($name),
            ranks: $ranks,
            store: Store::$store,
            run: |node| Box::pin($module::$name(node)),
        }),*];
    };
}

cases! {
    messages::expected_at_every_boundary: 2, Any;
    messages::unexpected_at_every_boundary: 2, Ample;
    messages::runs_of_short_payloads_arrive_intact: 2, Any;
    messages::eager_limit_decides_who_waits: 2, Ample;
    messages::truncation_reports_the_true_length: 2, Ample;
    messages::try_calls_never_wait: 2, Ample;
    messages::long_messages_arrive_by_either_route: 2, Any;
    ahead::a_run_of_offers_arrives_however_late_its_receives_are: 2, Any;
    ahead::an_offer_that_ends_unmatched_is_never_received: 2, Ample;
    ahead::the_last_bytes_of_a_dead_sender_complete_no_other_receive: 2, Ample;
    messages::random_traffic: 3, Any;
    matching::filters_choose_by_tag_mask_and_source: 3, Ample;
    matching::matching_follows_the_model: 2, Ample;
    flow::a_large_message_delays_no_other: 2, Ample;
    flow::unexpected_data_does_not_starve_sar: 2, Ample;
    flow::a_flood_waits_and_spares_a_quiet_peer: 4, Small;
    flow::no_protocol_overtakes_another: 2, Any;
    flow::a_refused_try_send_hears_of_room: 2, Any;
    completions::an_injected_buffer_is_free_on_return: 2, Ample;
    completions::only_errors_break_the_silence: 2, Any;
    completions::a_delivered_send_waits_for_its_receive: 2, Ample;
    completions::unknown_option_bits_are_refused: 2, Ample;
    completions::a_flush_waits_for_all_that_came_before: 2, Ample;
    completions::a_purge_cancels_just_what_has_not_gone: 3, Ample;
    completions::a_backlog_for_one_peer_delays_no_other: 3, Any;
    probing::peek_claim_and_discard_at_every_boundary: 2, Ample;
    probing::a_claim_outlasts_a_cancel_but_not_an_abort: 2, Ample;
    probing::a_buffer_for_many_follows_the_model: 2, Ample;
    active::every_size_is_handled_in_order_and_answered: 2, Any;
    active::short_and_packed_ones_need_no_completion: 2, Ample;
    active::a_fetched_one_completes_after_its_handler: 2, Any;
    active::handlers_wait_in_order_for_room_to_reply: 2, Any;
    active::peers_take_turns_at_the_fetch_buffers: 4, Any;
    active::unknown_ids_are_counted_and_reported: 2, Any;
    rma::writes_and_reads_at_every_boundary: 2, Any;
    rma::each_write_with_data_raises_one_event: 2, Any;
    rma::a_violation_fails_that_operation_only: 3, Any;
    rma::a_withdrawn_key_stays_dead: 2, Any;
    rma::withdrawing_is_safe_with_requests_in_flight: 2, Any;
    rma::an_aborted_request_leaves_its_buffer_alone: 2, Any;
    atomics::every_operation_on_every_type_follows_the_model: 2, Any;
    atomics::no_update_of_a_shared_counter_is_lost: 4, Any;
    order::requests_and_messages_follow_the_model: 2, Any;
    order::a_full_fifo_lets_nothing_overtake: 2, Any;
    order::requests_wait_for_no_match_and_no_credit: 2, Small;
    loans::views_are_released_in_any_order: 2, Ample;
    loans::an_ordinary_receive_copies_a_loan: 2, Any;
    loans::a_refused_loan_hears_of_room: 2, Any;
    loans::an_abort_spoils_no_other_loan: 2, Ample;
    segments::one_segment_is_copied_and_viewed_at_once: 3, Any;
    segments::a_viewers_death_completes_the_send: 2, Ample;
    segments::a_viewer_hears_of_an_abort: 2, Ample;
    segments::rma_needs_nothing_of_a_stopped_target: 2, Any;
    endings::cancel_works_only_before_the_match: 2, Ample;
    endings::an_aborted_send_is_whole_or_absent: 2, Ample;
    endings::an_aborted_receive_loses_nothing_silently: 2, Ample;
    endings::abort_needs_nothing_of_a_stopped_peer: 2, Ample;
    endings::completed_sends_outlive_a_close: 2, Ample;
    endings::completed_sends_outlive_a_death: 3, Ample;
    channels::an_unread_conversation_holds_up_no_other: 2, Any;
}
