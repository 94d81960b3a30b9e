//! Fuzz targets for all that Transom reads from a peer or a user.
//!
//! Random bytes seldom get past a handshake, so most targets run a real peer, and the input is a
//! script of what both sides do and of the lies that are told on the way. Each target panics if a
//! promise is broken. `tests/fuzz/run` puts them under libFuzzer, and `cargo test` gives them
//! random scripts.

mod channels;
mod endpoints;
mod handshake;
mod memory;
mod packets;
mod script;
mod side;
mod windows;

pub use handshake::handshake;
pub use packets::packets;
use script::Script;

/// A peer that rewrites its region between any two reads, against an endpoint or a plain link.
pub fn region(input: &[u8]) {
    let mut script = Script::new(input);
    if script.below(8) == 7 { windows::run(script) } else { endpoints::run(script) }
}

/// Both sides of the channels on a link, with packets that are spoiled or made up.
pub fn channels(input: &[u8]) {
    channels::run(Script::new(input), true);
}

/// Any text as an address. It is only parsed, so nothing that it names is touched.
pub fn address(input: &[u8]) {
    if let Err(error) = transom_linux::check_address(&String::from_utf8_lossy(input)) {
        assert!(!error.to_string().contains(char::is_control), "{error:?} is not plain text");
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    fn random_scripts(target: fn(&[u8]), count: u64) {
        for seed in 0..count {
            let mut input = [0; 400];
            Rng::with_seed(seed).fill(&mut input);
            assert!(std::panic::catch_unwind(|| target(&input)).is_ok(), "with the seed {seed}");
        }
    }

    #[test]
    fn a_lying_region_spoils_only_its_own_link() {
        random_scripts(super::region, 10_000);
    }

    #[test]
    fn no_handshake_leaks_or_disturbs_another_link() {
        random_scripts(super::handshake, 300);
    }

    #[test]
    fn no_packet_outlasts_its_session() {
        random_scripts(super::packets, 2000);
    }

    #[test]
    fn conversations_keep_their_messages_through_stalls_closes_and_resets() {
        for seed in 0..1500 {
            let mut input = [0; 3000];
            Rng::with_seed(seed).fill(&mut input);
            let simulate = || super::channels::run(super::Script::new(&input), false);
            assert!(std::panic::catch_unwind(simulate).is_ok(), "with the seed {seed}");
        }
    }

    #[test]
    fn no_lie_about_channels_outlasts_its_session() {
        random_scripts(super::channels, 5000);
    }

    #[test]
    fn any_address_is_taken_or_refused_in_plain_text() {
        let words = include_str!("../address.dict").lines().skip(1).map(|it| it.trim_matches('"'));
        let words: Vec<_> = words.chain(["/", "1", "=", ":", "\x1b", "é"]).collect();
        let mut rng = Rng::with_seed(0);
        for _ in 0..20_000 {
            let mut text = format!("{}x", words[rng.usize(..4)]);
            text.extend((0..rng.usize(..7)).map(|_| words[rng.usize(..words.len())]));
            super::address(text.as_bytes());
        }
    }
}
