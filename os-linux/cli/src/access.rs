//! The arguments that say which other users may be peers.

use nix::unistd::{Group, User};
use transom_linux::Config;

#[derive(clap::Args)]
pub struct Access {
    /// Accept peers that run as this user too, by name or number; may be repeated
    #[arg(long, value_name = "USER", value_delimiter = ',', value_parser = user)]
    pub allow_user: Vec<u32>,
    /// Accept peers that are in this group too, by name or number; may be repeated
    #[arg(long, value_name = "GROUP", value_delimiter = ',', value_parser = group)]
    pub allow_group: Vec<u32>,
}

impl Access {
    pub fn config(&self) -> Config {
        let config = self.allow_user.iter().copied().fold(Config::new(), Config::allow_user);
        self.allow_group.iter().copied().fold(config, Config::allow_group)
    }
}

fn user(text: &str) -> Result<u32, String> {
    id(text, "user", |name| Ok(User::from_name(name)?.map(|user| user.uid.as_raw())))
}

fn group(text: &str) -> Result<u32, String> {
    id(text, "group", |name| Ok(Group::from_name(name)?.map(|group| group.gid.as_raw())))
}

/// A name comes before a number, as with `chown`.
fn id(text: &str, kind: &str, find: fn(&str) -> nix::Result<Option<u32>>) -> Result<u32, String> {
    let text = text.trim();
    match (find(text), text.parse()) {
        (Ok(Some(id)), _) | (_, Ok(id)) => Ok(id),
        (Ok(None), _) => Err(format!("there is no such {kind}")),
        (Err(error), _) => Err(format!("cannot look the {kind} up: {error}")),
    }
}
