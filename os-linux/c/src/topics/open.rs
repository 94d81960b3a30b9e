//! Opening and closing members, and what all kinds have in common.

use std::os::fd::{AsFd, AsRawFd};

use transom_c_core::arguments::{In, Out, array};
use transom_c_core::calls::done;
use transom_c_core::{Failure, Status, status};
use transom_topics::{self as topics, Error, Service, Topic};

use super::objects::{Found, Member, Object, UNKNOWN, failure, keep};
use crate::failure::guard_setup;
use crate::settings::{self, ALLOW_GROUP, ALLOW_IF, ALLOW_USER, SPIN_THEN_SLEEP, Setting};
use crate::setup::Name;

pub const DEPTH: u32 = 64;
pub const LOSSLESS: u32 = 65;
pub const HISTORY: u32 = 66;
pub const ANY_TYPE: u32 = 67;
pub const MAX_DEPTH: u32 = 68;
pub const MAX_HELD: u32 = 69;
pub const MAX_BACKLOG: u32 = 70;
pub const NEVER_WAIT: u32 = 71;

#[repr(C)]
pub struct Type {
    pub name: Name,
    pub size: usize,
}

/// What the four calls that open are given.
struct Arguments {
    name: Name,
    types: [In<Type>; 2],
    settings: (*const Setting, usize),
}

impl Arguments {
    fn typed<B>(
        &self,
        index: usize,
        builder: B,
        set: fn(B, topics::Type) -> B,
    ) -> Result<B, Failure> {
        Ok(match self.types[index].get() {
            Some(Type { name, size }) => set(builder, topics::Type::new(name.parse()?, *size)),
            None => builder,
        })
    }

    /// Who is admitted, and the other settings.
    fn settings(&self) -> Result<(transom_linux::Config, Vec<Setting>), Failure> {
        // SAFETY: only the calls below make these, whose C caller vouches for the settings.
        let all = unsafe { &*array(self.settings.0, self.settings.1)? };
        let all = all.iter().map(|it| Setting { name: it.name, value: it.value });
        let (access, rest): (Vec<_>, _) =
            all.partition(|it| matches!(it.name, ALLOW_USER | ALLOW_GROUP | ALLOW_IF));
        Ok((settings::parse(&access)?, rest))
    }

    fn topic(&self) -> Result<Topic, Failure> {
        let (access, settings) = self.settings()?;
        let topic = Topic::new(self.name.parse()?).allow_like(&access);
        let topic = self.typed(0, topic, Topic::payload_type)?;
        let mut topic = self.typed(1, topic, Topic::header_type)?;
        for setting @ &Setting { name, value } in &settings {
            topic = match name {
                SPIN_THEN_SLEEP => topic.waiting(settings::waiting(value)),
                DEPTH => topic.depth(setting.get()?),
                LOSSLESS => topic.lossless(value != 0),
                HISTORY => topic.history(setting.get()?),
                ANY_TYPE if value != 0 => topic.any_type(),
                ANY_TYPE => topic,
                MAX_DEPTH => topic.max_depth(setting.get()?),
                MAX_HELD => topic.max_held(setting.get()?),
                MAX_BACKLOG => topic.max_backlog(setting.get()?),
                NEVER_WAIT => topic.never_wait(value != 0),
                _ => return Err(setting.refuse("is not one of a topic")),
            };
        }
        Ok(topic)
    }

    fn service(&self) -> Result<Service, Failure> {
        let (access, settings) = self.settings()?;
        let service = Service::new(self.name.parse()?).allow_like(&access);
        let service = self.typed(0, service, Service::request_type)?;
        let mut service = self.typed(1, service, Service::reply_type)?;
        for setting in &settings {
            service = match setting.name {
                SPIN_THEN_SLEEP => service.waiting(settings::waiting(setting.value)),
                MAX_BACKLOG => service.max_backlog(setting.get()?),
                _ => return Err(setting.refuse("is not one of a service")),
            };
        }
        Ok(service)
    }

    fn open<B, M>(
        self,
        member: Out<Member>,
        builder: fn(&Self) -> Result<B, Failure>,
        open: fn(&B) -> Result<M, Error>,
        object: fn(Box<M>) -> Object,
    ) -> Status {
        guard_setup(|| {
            let member = member.required()?;
            member.put(0);
            let opened = open(&builder(&self)?).map_err(failure)?;
            done(keep(object(opened.into()), |_, id| member.put(id)))
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_publisher_open(
    topic: Name,
    payload: In<Type>,
    header: In<Type>,
    settings: *const Setting,
    count: usize,
    publisher: Out<Member>,
) -> Status {
    let arguments =
        Arguments { name: topic, types: [payload, header], settings: (settings, count) };
    arguments.open(publisher, Arguments::topic, Topic::publisher, Object::Publisher)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_subscriber_open(
    topic: Name,
    payload: In<Type>,
    header: In<Type>,
    settings: *const Setting,
    count: usize,
    subscriber: Out<Member>,
) -> Status {
    let arguments =
        Arguments { name: topic, types: [payload, header], settings: (settings, count) };
    arguments.open(subscriber, Arguments::topic, Topic::subscriber, Object::Subscriber)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_client_open(
    service: Name,
    request: In<Type>,
    reply: In<Type>,
    settings: *const Setting,
    count: usize,
    client: Out<Member>,
) -> Status {
    let arguments =
        Arguments { name: service, types: [request, reply], settings: (settings, count) };
    arguments.open(client, Arguments::service, Service::client, Object::Client)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_server_open(
    service: Name,
    request: In<Type>,
    reply: In<Type>,
    settings: *const Setting,
    count: usize,
    server: Out<Member>,
) -> Status {
    let arguments =
        Arguments { name: service, types: [request, reply], settings: (settings, count) };
    arguments.open(server, Arguments::service, Service::server, Object::Server)
}

#[unsafe(no_mangle)]
extern "C" fn transom_member_arm(member: Member) -> Status {
    guard_setup(|| match Found::new(member)?.get() {
        Object::Publisher(it) => Ok(it.arm().into()),
        Object::Subscriber(it) => Ok(it.arm().into()),
        Object::Client(it) => Ok(it.arm().into()),
        Object::Server(it) => Ok(it.arm().into()),
        _ => Err(UNKNOWN),
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_member_fd(member: Member) -> Status {
    guard_setup(|| match Found::new(member)?.get() {
        Object::Publisher(it) => Ok(it.as_fd().as_raw_fd()),
        Object::Subscriber(it) => Ok(it.as_fd().as_raw_fd()),
        Object::Client(it) => Ok(it.as_fd().as_raw_fd()),
        Object::Server(it) => Ok(it.as_fd().as_raw_fd()),
        _ => Err(UNKNOWN),
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_member_close(member: Member) -> Status {
    guard_setup(|| {
        let mut found = Found::to_end(member)?;
        if matches!(found.get(), Object::Sample(_) | Object::Request(_)) {
            return Err(UNKNOWN);
        }
        drop(found.take());
        Ok(status::OK)
    })
}
