use std::os::unix::fs::FileExt;

use transom_linux::{End, Endpoint, LinkError};

use crate::support::*;

#[test]
fn messages_of_any_size_cross_one_window_or_two() {
    let folder = Folder::new();
    let (file, other) = (folder.file("a", 1 << 16), folder.file("b", 1 << 14));
    for (first, second) in [
        (file.clone(), format!("{file},half=second")),
        (
            format!("{file},offset=0x440,size=1K,memory=device"),
            format!("{file},offset=0x440,size=1K,half=second"),
        ),
        (
            format!("{file},size=4K,peer-offset=8K"),
            format!("{file},offset=8K,size=4K,peer-offset=0"),
        ),
        (format!("{file},peer={other}"), format!("{other},peer={file}")),
    ] {
        let server = Endpoint::bind(&format!("window:{second}")).unwrap();
        exchange(Endpoint::new().unwrap(), &format!("window:{first}"), server);
    }
}

#[test]
fn a_wiped_window_ends_one_session_and_begins_the_next() {
    let folder = Folder::new();
    let file = folder.file("a", 4096);
    let mut a = Endpoint::bind(&format!("window:{file}")).unwrap();
    let mut b = Endpoint::bind(&format!("window:{file},half=second")).unwrap();
    let (old, _) = join(&mut a, &mut b);
    std::fs::File::options().write(true).open(&file).unwrap().write_at(&[0; 2048], 2048).unwrap();
    assert_eq!(event(&mut a, &mut b, left), (old, End::Failed(LinkError::Reset)));
    assert_ne!(event(&mut a, &mut b, joined), old);
}
