//! Two endpoints' machines against a model of sockets, regions and bridges, through every
//! interleaving of their actions. One action may fail, for once or for good, and one side may
//! disconnect, call again, close or die, each at any step.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};

use super::machine::Handshakes;
use super::session::{Action, Id, Outcome, Rank};

/// Further than any patience.
const MUCH_LATER: u64 = 1 << 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Record {
    /// With the link whose region comes with it, and a stamp.
    Greeting(Option<usize>, u32),
    Crossed(u32),
    Refused,
}

/// One end of a socket. Its index differs from the other end's in the lowest bit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct End {
    record: Option<Record>,
    rung: bool,
    closed: bool,
    /// The link whose bridge has it.
    bridged: Option<usize>,
}

/// A link and its region, which holds at most one message.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Link {
    side: usize,
    /// The end on which it rings, once it has greeted.
    bell: Option<usize>,
    sent: bool,
    delivered: u8,
    /// Whether a peer could read the message without a bridge.
    passed: bool,
    /// Whose region or mirror it reads, and whether it has taken the message there.
    source: Option<usize>,
    has_read: bool,
    bridged: bool,
    ended: bool,
    closed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Socket {
    end: usize,
    link: Option<usize>,
    /// The region in the peer's greeting.
    offered: Option<usize>,
    mapped: bool,
    watched: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Side {
    machine: Handshakes<()>,
    doing: Option<(Id, Action)>,
    sockets: [Option<Socket>; 4],
    backlog: VecDeque<usize>,
    calls_left: u8,
    has_called: bool,
    private: bool,
    unbound: bool,
    gone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Fault {
    Passing,
    /// This action fails on this side for good.
    Lasting(usize, Action),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Exit {
    Disconnect,
    /// As `Disconnect`, where nothing was sent, or all has been taken.
    Abandon,
    Close,
    Death,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct World {
    sides: [Side; 2],
    ends: Vec<End>,
    links: Vec<Link>,
    fault: Option<Fault>,
    exit: Option<(usize, Exit)>,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    // What comes about sooner or later.
    Act(Option<Fault>),
    Call,
    Accept,
    Wake(Id),
    Retry,
    BridgeEnds(usize),
    Closed,
    // What a user may do.
    Leave(Exit),
}

/// The action without the sessions that it names.
fn kind(action: Action) -> Action {
    if let Action::Cross(_) = action { Action::Cross(0) } else { action }
}

fn is_hidden(action: Action) -> bool {
    matches!(
        action,
        Action::Map | Action::Open | Action::Attach(_) | Action::Watch(_) | Action::End
    )
}

fn rank(side: usize) -> Rank {
    [Rank::Lower, Rank::Higher][side]
}

impl World {
    fn socket(&mut self, side: usize, id: Id) -> &mut Socket {
        self.sides[side].sockets[id].as_mut().unwrap()
    }

    fn open_links(&self, side: usize) -> impl Iterator<Item = (Id, usize, usize)> {
        let all = self.sides[side].sockets.iter().enumerate();
        let all = all.filter_map(|(id, it)| Some((id, it.as_ref()?.link?, it.as_ref()?.end)));
        all.filter(|&(_, link, _)| !self.links[link].ended)
    }

    /// The link whose message this one could take now.
    fn unread(&self, link: usize) -> Option<usize> {
        let Link { source, bell, bridged, has_read, .. } = self.links[link];
        let source = if bridged { self.ends[bell? ^ 1].bridged } else { source };
        source.filter(|&source| self.links[source].sent && !has_read)
    }

    fn read(&mut self, link: usize) {
        if let Some(source) = self.unread(link) {
            assert!(self.links[link].source.is_none_or(|it| it == source), "it mirrors another");
            self.links[link].has_read = true;
            self.links[source].delivered += 1;
            assert_eq!(self.links[source].delivered, 1, "a message came twice");
        }
    }

    fn ring(&mut self, link: usize) {
        if let Some(end) = self.links[link].bell {
            self.ends[end ^ 1].rung = true;
        }
    }

    fn new_link(&mut self, side: usize, source: Option<usize>) -> usize {
        self.links.push(Link { side, source, sent: true, ..Link::default() });
        self.links.len() - 1
    }

    fn greet(&mut self, end: usize, link: usize, region: bool) {
        (self.links[link].bell, self.links[link].passed) = (Some(end), region);
        self.ends[end ^ 1].record = Some(Record::Greeting(region.then_some(link), link as u32 + 1));
    }

    fn call(&mut self, side: usize) {
        self.sides[side].calls_left -= 1;
        self.sides[side].has_called = true;
        let is_there = |(_, link, end): (Id, usize, usize)| {
            !self.ends[end ^ 1].closed && !self.is_closed(self.links[link].source)
        };
        if self.sides[1 - side].unbound || self.open_links(side).any(is_there) {
            return;
        }
        let (end, link, region) =
            (self.ends.len(), self.new_link(side, None), !self.sides[side].private);
        self.ends.extend([End::default(), End::default()]);
        self.greet(end, link, region);
        self.sides[1 - side].backlog.push_back(end + 1);
        let id = self.sides[side].machine.call((), rank(side), region);
        self.sides[side].sockets[id] = Some(Socket { end, link: Some(link), ..Socket::default() });
    }

    fn accept(&mut self, side: usize) -> Outcome {
        let Some(end) = self.sides[side].backlog.pop_front() else { return Outcome::Nothing };
        let Some(Record::Greeting(offered, stamp)) = self.ends[end].record.take() else { panic!() };
        let id = self.sides[side].machine.called((), rank(side), offered.is_some(), stamp);
        self.sides[side].sockets[id] = Some(Socket { end, offered, ..Socket::default() });
        Outcome::Done
    }

    fn is_closed(&self, link: Option<usize>) -> bool {
        link.is_some_and(|link| self.links[link].closed)
    }

    fn end_link(&mut self, side: usize, id: Id, link: usize, by_user: bool) {
        self.read(link);
        (self.links[link].ended, self.links[link].closed) = (true, by_user);
        if by_user {
            self.ring(link);
        }
        self.sides[side].machine.ended(id, by_user && self.links[link].sent);
    }

    fn perform(&mut self, side: usize, id: Id, action: Action) -> Outcome {
        let Socket { end, link, offered, mapped, watched } = *self.socket(side, id);
        let source =
            link.map(|link| &self.links[link]).filter(|it| !it.ended).and_then(|it| it.source);
        let is_gone = self.ends[end ^ 1].closed || self.is_closed(source);
        match action {
            Action::Map => self.socket(side, id).mapped = true,
            Action::Probe if is_gone || self.is_closed(offered.filter(|_| mapped)) => {
                return Outcome::Gone;
            }
            Action::Probe => {}
            Action::Open => {
                self.socket(side, id).link = Some(self.new_link(side, offered.filter(|_| mapped)));
                if self.sides[side].private || !mapped {
                    return Outcome::Private;
                }
            }
            Action::Attach(call) => {
                self.links[link.unwrap()].source = self.socket(side, call).offered
            }
            Action::Answer { region } => self.greet(end, link.unwrap(), region),
            Action::Refuse => self.ends[end ^ 1].record = Some(Record::Refused),
            Action::Cross(call) => {
                assert!(!watched && !self.socket(side, call).watched);
                let stays = std::mem::replace(&mut self.socket(side, call).end, end);
                (self.socket(side, id).end, self.links[link.unwrap()].bell) = (stays, Some(stays));
                self.ends[stays ^ 1].record = Some(Record::Crossed(link.unwrap() as u32 + 1));
            }
            Action::ReadRecord => {
                return match self.ends[end].record.take() {
                    Some(Record::Greeting(offered, stamp)) => {
                        self.socket(side, id).offered = offered;
                        Outcome::Greeting { region: offered.is_some(), stamp }
                    }
                    Some(Record::Crossed(stamp)) => Outcome::Crossed { stamp },
                    Some(Record::Refused) => Outcome::Broken,
                    None if is_gone => Outcome::Gone,
                    None => Outcome::Nothing,
                };
            }
            Action::ReadRings => {
                assert_eq!(self.ends[end].record, None, "a record was taken for rings");
                self.ends[end].rung = false;
                return match self.ends[end ^ 1].bridged {
                    _ if is_gone => Outcome::Gone,
                    Some(_) => Outcome::Packets,
                    None => Outcome::Nothing,
                };
            }
            Action::Watch(watched) => self.socket(side, id).watched = watched,
            Action::Accept => return self.accept(side),
            Action::Bridge if is_gone && source.is_some() => return Outcome::Gone,
            Action::Bridge => {
                assert!(!watched);
                let link = link.unwrap();
                source.into_iter().for_each(|_| self.read(link));
                (self.ends[end].bridged, self.links[link].bridged) = (Some(link), true);
            }
            Action::End => {}
            Action::HangUp => {
                assert!(!watched);
                let leaves = link.is_some_and(|it| self.links[it].closed && self.links[it].bridged);
                self.ends[end].closed |= !leaves;
                self.sides[side].sockets[id] = None;
            }
        }
        Outcome::Done
    }

    fn act(&mut self, side: usize, fault: Option<Fault>) {
        let (id, action) = self.sides[side].doing.take().unwrap();
        self.fault = self.fault.or(fault);
        let outcome = match self.fault {
            _ if fault == Some(Fault::Passing) => Outcome::Short,
            Some(Fault::Lasting(at, failing)) if (at, failing) == (side, kind(action)) => {
                Outcome::Short
            }
            _ => self.perform(side, id, action),
        };
        self.sides[side].machine.done(id, outcome);
        if action == Action::End {
            let link = self.socket(side, id).link.unwrap();
            self.end_link(side, id, link, false);
        }
    }

    fn leave(&mut self, side: usize, exit: Exit) {
        self.exit = Some((side, exit));
        if let Exit::Disconnect | Exit::Abandon = exit {
            let (id, link, _) = self.open_links(side).next().unwrap();
            self.links[link].sent = exit == Exit::Disconnect;
            return self.end_link(side, id, link, true);
        }
        (self.sides[side].unbound, self.sides[side].calls_left) = (true, 0);
        for end in std::mem::take(&mut self.sides[side].backlog) {
            self.ends[end].closed = true;
        }
        if exit == Exit::Death {
            self.vanish(side, true);
        }
    }

    fn vanish(&mut self, side: usize, dies: bool) {
        let former = std::mem::take(&mut self.sides[side]);
        (self.sides[side].gone, self.sides[side].unbound) = (true, true);
        former.sockets.iter().flatten().for_each(|socket| self.ends[socket.end].closed = true);
        for end in &mut self.ends {
            if dies && end.bridged.is_some_and(|link| self.links[link].side == side) {
                (end.bridged, end.closed) = (None, true);
            }
        }
    }

    fn take(&mut self, side: usize, step: Step) {
        match step {
            Step::Act(fault) => self.act(side, fault),
            Step::Call => self.call(side),
            Step::Accept => _ = self.accept(side),
            Step::Wake(id) => self.sides[side].machine.readable(id),
            Step::Retry => {
                self.sides[side].machine.retry(0, u64::MAX);
                if self.fault != Some(Fault::Passing) {
                    self.sides[side].machine.retry(MUCH_LATER, u64::MAX);
                }
            }
            Step::BridgeEnds(end) => {
                let own = self.open_links(side).find(|&(_, _, it)| it == end);
                own.into_iter().for_each(|(id, link, _)| self.end_link(side, id, link, false));
                self.ends[end].closed = true;
            }
            Step::Closed => {
                let own = self.open_links(side).next();
                match own {
                    Some((id, link, _)) => self.end_link(side, id, link, true),
                    None => self.vanish(side, false),
                }
            }
            Step::Leave(exit) => self.leave(side, exit),
        }
        let side = &mut self.sides[side];
        side.doing = side.doing.or_else(|| side.machine.next());
        // To read as soon as possible brings out every repeat. An end reads all that is left.
        for at in 0..2 {
            let idle = self.open_links(at).filter(|_| self.sides[at].doing.is_none());
            idle.collect::<Vec<_>>().into_iter().for_each(|(_, link, _)| self.read(link));
        }
    }

    /// What will happen on one side, unless something else comes first.
    fn due(&self, at: usize) -> Vec<Step> {
        let (side, mut steps) = (&self.sides[at], Vec::new());
        if side.doing.is_some() {
            return vec![Step::Act(None)];
        }
        let has_left =
            matches!(self.exit, Some((it, Exit::Disconnect | Exit::Abandon)) if it == at);
        if side.calls_left != 0 && (has_left || !side.has_called) && side.machine.may_call(()) {
            steps.push(Step::Call);
        }
        let cannot_accept =
            matches!(self.fault, Some(Fault::Lasting(it, Action::Accept)) if it == at);
        steps.extend((!side.backlog.is_empty() && !cannot_accept).then_some(Step::Accept));
        steps.extend((side.machine.stalled() != 0).then_some(Step::Retry));
        steps.extend(
            (side.unbound && !side.gone && side.machine.is_flushed()).then_some(Step::Closed),
        );
        for (id, socket) in side.sockets.iter().enumerate() {
            let Some(Socket { end, watched: true, .. }) = *socket else { continue };
            let (near, far) = (&self.ends[end], &self.ends[end ^ 1]);
            let is_ready =
                near.record.is_some() || near.rung || far.closed || far.bridged.is_some();
            steps.extend(is_ready.then_some(Step::Wake(id)));
        }
        for (index, end) in self.ends.iter().enumerate().filter(|(_, end)| !end.closed) {
            let far = &self.ends[index ^ 1];
            // A bridge tells of a close once it has delivered all.
            let is_told =
                end.bridged.is_some_and(|link| !self.links[link].ended || self.links[link].closed);
            let is_own = end.bridged.is_some_and(|link| self.links[link].side == at);
            let is_over = far.closed || (self.is_closed(far.bridged) && is_told);
            steps.extend((is_own && is_over).then_some(Step::BridgeEnds(index)));
        }
        steps
    }

    /// What may happen on one side.
    fn possible(&self, at: usize) -> Vec<Step> {
        let (side, mut steps) = (&self.sides[at], Vec::new());
        if self.exit.is_none() && side.doing.is_none_or(|(_, action)| !is_hidden(action)) {
            steps.push(Step::Leave(Exit::Death));
        }
        match side.doing.map(|(_, action)| kind(action)) {
            Some(
                action @ (Action::Map
                | Action::Open
                | Action::Answer { .. }
                | Action::Cross(_)
                | Action::Watch(true)
                | Action::Accept
                | Action::Bridge),
            ) if self.fault.is_none() => {
                steps.extend(
                    [Fault::Passing, Fault::Lasting(at, action)].map(|it| Step::Act(Some(it))),
                );
            }
            None if self.exit.is_none() && self.open_links(at).next().is_some() => {
                steps.extend([Exit::Disconnect, Exit::Abandon, Exit::Close].map(Step::Leave));
            }
            _ => {}
        }
        steps
    }

    /// Checks a world in which nothing more will happen by itself.
    fn check_rest(&self) {
        let failing = match self.fault {
            Some(Fault::Lasting(_, action)) => Some(action),
            _ => None,
        };
        // Without these two, a link goes on over its socket.
        let is_fatal =
            failing.is_some_and(|it| ![Action::Map, Action::Answer { region: true }].contains(&it));
        let open = [0, 1].map(|side| self.open_links(side).collect::<Vec<_>>());
        if failing != Some(Action::Accept) {
            for (side, open) in self.sides.iter().zip(&open) {
                assert_eq!(side.sockets.iter().flatten().count(), open.len(), "a socket is left");
                assert!(side.gone || !side.unbound, "closing hangs");
            }
            match (&open[0][..], &open[1][..]) {
                ([], []) => assert!(is_fatal || self.exit.is_some(), "it ended without a cause"),
                ([(_, _, one)], [(_, _, other)]) => assert_eq!(one ^ 1, *other, "two half links"),
                _ => panic!("there is neither one link nor none"),
            }
        }
        assert!(is_fatal || self.exit.is_some() || self.links.len() == 2, "a side had two peers");
        let lost = self.links.iter().enumerate().filter(|(_, it)| it.sent && it.delivered == 0);
        for (index, link) in lost {
            let is_later = self.links[..index].iter().any(|it| it.side == link.side);
            let was_bridged = self.links.iter().any(|it| it.bridged);
            let is_excused = match self.exit {
                _ if is_fatal => true,
                None => false,
                // Nobody is left to receive it.
                Some((side, _)) if side != link.side => true,
                // A later link has met the end of the first, and its user has been told.
                Some((_, Exit::Disconnect | Exit::Abandon | Exit::Close)) if is_later => link.ended,
                Some((_, Exit::Disconnect | Exit::Abandon)) => false,
                // Only its sender's bridge could have brought it.
                Some((_, Exit::Close)) => failing == Some(Action::Map),
                Some((_, Exit::Death)) => {
                    !link.passed || was_bridged || failing == Some(Action::Map)
                }
            };
            assert!(is_excused, "a message was lost");
        }
    }
}

/// A side's step, and the action that it had to do then.
type Taken = (usize, Step, Option<(Id, Action)>);

/// Names the steps that led to a failure.
struct Trail(Vec<Taken>);

impl Drop for Trail {
    fn drop(&mut self) {
        self.0.iter().for_each(|(side, step, doing)| println!("side {side}: {step:?} {doing:?}"));
    }
}

fn explore(world: &World, hasher: &RandomState, seen: &mut HashSet<u64>, trail: &mut Trail) {
    if !seen.insert(hasher.hash_one(world)) {
        return;
    }
    let due = [0, 1].map(|side| world.due(side));
    if due.iter().all(Vec::is_empty) {
        world.check_rest();
    }
    // It makes no difference what the other side does during an action that it cannot see.
    let hidden = world.sides.iter().position(|side| side.doing.is_some_and(|it| is_hidden(it.1)));
    for (side, due) in due.into_iter().enumerate().filter(|it| hidden.is_none_or(|at| at == it.0)) {
        for step in due.into_iter().chain(world.possible(side)) {
            let mut next = world.clone();
            trail.0.push((side, step, world.sides[side].doing));
            next.take(side, step);
            assert!(trail.0.len() < 300, "it goes on for ever");
            explore(&next, hasher, seen, trail);
            trail.0.pop();
        }
    }
}

/// Each side makes this many `calls`, the second only if it has disconnected.
fn run(calls: [u8; 2]) {
    for private in [[false, false], [true, false], [false, true], [true, true]] {
        let (mut world, mut seen) = (World::default(), HashSet::new());
        for (at, side) in world.sides.iter_mut().enumerate() {
            (side.calls_left, side.private) = (calls[at], private[at]);
        }
        println!("private: {private:?}");
        explore(&world, &RandomState::new(), &mut seen, &mut Trail(Vec::new()));
        println!("{} states", seen.len());
        assert!(seen.len() > 1000);
    }
}

#[test]
fn a_call_delivers_once_and_ends_with_one_link_or_a_reason_in_every_interleaving() {
    run([2, 0]);
}

#[test]
fn crossed_calls_deliver_once_and_end_with_one_link_or_a_reason_in_every_interleaving() {
    run([1, 1]);
}

#[test]
#[ignore = "three million states; tests/run --long has it"]
fn crossed_calls_do_so_too_if_a_side_that_disconnects_calls_again() {
    run([2, 2]);
}
