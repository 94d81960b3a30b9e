//! `transom share`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use transom_share::Share;

use crate::access::Access;
use crate::units::Size;
use crate::{address, echo, warn};

#[derive(clap::Args)]
pub struct Args {
    /// The firmware's address, such as `window:PATH` or `serial:PATH`
    address: String,
    /// The folder for the channels' sockets, which is made if it is absent
    dir: PathBuf,
    /// The longest message in either direction; a longer one ends its conversation
    #[arg(long, default_value_t = echo::DEFAULT_LIMIT, value_name = "SIZE")]
    #[arg(allow_hyphen_values = true)]
    max_size: Size,
    #[command(flatten)]
    access: Access,
}

pub fn run(Args { address, dir, max_size, access }: Args) -> Result<()> {
    let share = Share::new(&address, dir, access.config());
    let mut share = share.map_err(|error| address::cannot("share", "from", &address, error))?;
    share.set_max_size(max_size.0);
    loop {
        share.run(Duration::MAX).into_iter().for_each(warn);
    }
}
