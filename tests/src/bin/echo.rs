//! An echo server for the Linux tests: `echo NAME [OPTION...]`.

use rustix::process::Uid;
use transom_linux::Config;

fn main() {
    let (mut arguments, mut config, mut room) = (std::env::args().skip(1), Config::new(), 4 << 20);
    let name = arguments.next().expect("a name");
    for option in arguments {
        match option.split_once('=') {
            Some(("room", bytes)) => room = bytes.parse().unwrap(),
            Some(("allow", uid)) => config = config.allow_user(uid.parse().unwrap()),
            Some(("user", uid)) => {
                rustix::thread::set_thread_uid(Uid::from_raw(uid.parse().unwrap())).unwrap();
            }
            _ => panic!("unknown option {option}"),
        }
    }
    let (mut endpoint, mut buffer) = (config.bind(&name).unwrap(), vec![0; room]);
    println!("bound");
    loop {
        if let Ok(message) = endpoint.recv(&mut buffer) {
            let _ = endpoint.send(message.peer, &buffer[..message.len]);
        }
    }
}
