//! The conformance suite.

mod endings;
mod flow;
mod matching;
mod messages;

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
    messages::eager_limit_decides_who_waits: 2, Ample;
    messages::truncation_reports_the_true_length: 2, Ample;
    messages::try_calls_never_wait: 2, Ample;
    messages::random_traffic: 3, Any;
    matching::filters_choose_by_tag_mask_and_source: 3, Ample;
    matching::matching_follows_the_model: 2, Ample;
    flow::a_large_message_delays_no_other: 2, Ample;
    flow::unexpected_data_does_not_starve_sar: 2, Ample;
    flow::a_flood_waits_and_spares_a_quiet_peer: 4, Small;
    flow::no_protocol_overtakes_another: 2, Any;
    flow::a_refused_try_send_hears_of_room: 2, Any;
    endings::cancel_works_only_before_the_match: 2, Ample;
    endings::an_aborted_send_is_whole_or_absent: 2, Ample;
    endings::an_aborted_receive_loses_nothing_silently: 2, Ample;
    endings::abort_needs_nothing_of_a_stopped_peer: 2, Ample;
    endings::completed_sends_outlive_a_close: 2, Ample;
    endings::completed_sends_outlive_a_death: 3, Ample;
}
